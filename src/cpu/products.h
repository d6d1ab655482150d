/* The routines that stand on the matrix product. */
#ifndef WK_CPU_PRODUCTS_H
#define WK_CPU_PRODUCTS_H

#include "cpu/gemm.h"

bool wk_cpu_matmul(const wk_launch *launch);

bool wk_cpu_attention(const wk_launch *launch);          /* float32 and the halves */
bool wk_cpu_attention_backward(const wk_launch *launch); /* float32 */

bool wk_cpu_convolution(const wk_launch *launch); /* float32, and bfloat16 if wk_gemm_takes_pairs */

/* These take float32. */
bool wk_cpu_convolution_input_grad(const wk_launch *launch);
bool wk_cpu_convolution_weight_grad(const wk_launch *launch);
bool wk_cpu_quantized_product(const wk_launch *launch);
bool wk_cpu_quantized_convolution(const wk_launch *launch);

/* About how many multiplications are worth handing to another thread. */
enum { WK_PRODUCT_GRAIN = 1 << 20 };

/* A way of packing some of a storage's weights. */
typedef struct wk_packing_order {
  struct wk_packing_key {
    int64_t at[14];
  } key; /* tells it from every other view and layout */
  int64_t bytes;
  void (*pack)(void *context, void *to);
  void *context;
  void *packed; /* set to the kept copy, if there is one */
} wk_packing_order;

void wk_packings_start(void);
/* Finds the packed copy that `storage` keeps, making one when the same weights come a second time unchanged. The
   caller has the storage's copies to itself until it hands the result, which may be NULL, back. */
struct wk_packings *wk_borrow_packing(wk_storage *storage, wk_packing_order *order);
/* The same for a product's b. */
struct wk_packings *wk_borrow_packed(wk_storage *storage, wk_gemm *gemm);
void wk_return_packed(wk_storage *storage, struct wk_packings *packings);

#endif
