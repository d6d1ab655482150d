/* Approximate decompositions from a random sample of a matrix's range: Halko, Martinsson and Tropp, 2011. */
#include "ops/linalg/matrices.h"

WK_FAMILY(low_rank, "Low-rank approximations")

enum { USUAL_RANK = 6 };

static wk_tensor *orthonormal(wk_tensor *columns) { return WK_CALL_ALL(qr, columns).at[0].tensor; }

/* Columns that nearly span a's own. Each round through a and back favours the larger singular values more. */
static wk_tensor *range_of(wk_tensor *a, int64_t rank, int64_t rounds) {
  wk_tensor *probe = wk_tensor_new(WK_INTS(wk_size(a, -1), rank), a->dtype, a->device);
  wk_tensor *basis = orthonormal(wk_matmul(a, WK_CALL(randn_like, probe)));
  for (int64_t round = 0; basis && round < rounds; round++) {
    wk_scope scope = wk_scope_open();
    basis = wk_scope_close(scope, orthonormal(wk_matmul(a, orthonormal(wk_matmul(wk_mH(a), basis)))));
  }
  return basis;
}

static bool check_count(const char *parameter, int64_t count, int64_t most) {
  return (count >= 0 && count <= most) ||
         wk_fail_parameter(parameter, WK_VALUE_ERROR, "Expected a number from 0 to %" PRId64 " but got %" PRId64, most,
                           count);
}

static wk_tensor *approximate(wk_call *call, wk_tensor *a, int64_t rank, int64_t rounds) {
  enum { MOST_ROUNDS = 10000 };
  if (!a || !check_count("q", rank, INT32_MAX) || !check_count("niter", rounds, MOST_ROUNDS)) return NULL;
  wk_tensor *basis = range_of(a, rank < wk_shorter_side(a) ? rank : wk_shorter_side(a), rounds);
  wk_results small = WK_CALL_ALL(svd, wk_matmul(wk_mH(basis), a), false);
  return wk_return(call, wk_matmul(basis, small.at[0].tensor), small.at[1].tensor, wk_mH(small.at[2].tensor));
}

static wk_tensor *svd_lowrank(wk_call *call) {
  wk_tensor *a = call->arg[0].tensor, *mean = call->arg[3].tensor;
  if (!wk_check_matrices(a)) return NULL;
  return approximate(call, mean == WK_NONE ? a : wk_sub(a, mean), call->arg[1].integer, call->arg[2].integer);
}
WK_OPERATOR(svd_lowrank, "Tensor A, int q=6, int niter=2, Tensor M=None -> Tensor U, Tensor S, Tensor V",
            .run = svd_lowrank,
            .doc = "About the q largest singular values S of A - M, with U diag(S) V' near it, by random projection.")

static wk_tensor *pca_lowrank(wk_call *call) {
  wk_tensor *a = call->arg[0].tensor;
  int64_t rank = wk_given(call->arg[1]) ? call->arg[1].integer : USUAL_RANK;
  if (!wk_check_matrices(a) || (wk_given(call->arg[1]) && !check_count("q", rank, wk_shorter_side(a)))) return NULL;
  return approximate(call, call->arg[2].integer ? wk_sub(a, wk_mean(a, -2, true)) : a, rank, call->arg[3].integer);
}
WK_OPERATOR(pca_lowrank, "Tensor A, int q=None, bool center=true, int niter=2 -> Tensor U, Tensor S, Tensor V",
            .run = pca_lowrank,
            .doc = "svd_lowrank of A's rows less their mean. The columns of V are the principal directions.")
