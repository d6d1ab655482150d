/* The routines that stand on the matrix product. */
#ifndef WK_CPU_PRODUCTS_H
#define WK_CPU_PRODUCTS_H

#include "cpu/gemm.h"

bool wk_cpu_matmul(const wk_launch *launch);

bool wk_cpu_attention(const wk_launch *launch);          /* float32 and the halves */
bool wk_cpu_attention_backward(const wk_launch *launch); /* float32 */

/* About how many multiplications are worth handing to another thread. */
enum { WK_PRODUCT_GRAIN = 1 << 20 };

/* Gives a product the packed copy of b that `storage` keeps, making one when the same weights come a second time
   unchanged. The caller has the storage's copies to itself until it hands the result, which may be NULL, back. */
struct wk_packings *wk_borrow_packed(wk_storage *storage, wk_gemm *gemm);
void wk_return_packed(wk_storage *storage, struct wk_packings *packings);

#endif
