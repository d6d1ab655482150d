/* The routines that each device writes for itself, beyond those of core/launch.h. Operators make every check first.
   Operands may have any strides unless a routine says otherwise. An optional routine only speeds up what operators
   can also compose, so they ask wk_supports. Adding one means a line here and a case in each back end's run. */
#ifndef WK_CORE_ROUTINES_H
#define WK_CORE_ROUTINES_H

#include "core/launch.h"

typedef enum wk_activation { WK_NO_ACTIVATION, WK_RELU, WK_GELU, WK_GELU_TANH, WK_SILU, WK_TANH } wk_activation;

enum {
  /* outputs {out}, inputs {in}: combines elements with kernel, a map of x and y from WK_FOLD (cpu/fold.h), in `dtype`.
     Out has in's dimensions, with size 1 where they are reduced. In is not empty. Both may have any dtype. */
  WK_REDUCE = WK_FIRST_ROUTINE,

  /* outputs {values, positions}, inputs {in}, ints {largest}: the extreme of each in[outer, :, inner] and the first
     position that has it. NaN beats any number. Outputs are packed [outer, inner]. */
  WK_ARG_REDUCE,

  /* outputs {values, positions}, inputs {in}, ints {descending}: the first k of each row of in[rows, n] in stable
     order, into packed [rows, k]. NaN is the largest. `dtype` is theirs: float32, float64 or int64. A second int, if
     there is one, says how many at the front may come in any order, less one for each NaN in the row. */
  WK_SORT,

  /* outputs {out}, inputs {a, b, addend}, ints {activation}, reals {alpha, beta}:
     out[batch..., m, n] = activation(alpha * a[batch..., m, k] b[batch..., k, n] + beta * addend). All have `dtype`,
     which is not bool. The inputs broadcast to out, addend may be WK_NONE, and k may be 0. Out is packed. */
  WK_MATMUL,

  /* outputs {out}, inputs {in}, ints {log}: softmax, or its logarithm, of each row of packed floating [rows, n]. */
  WK_SOFTMAX,

  /* outputs {out} or {out, mean, rstd}, inputs {in, weight, bias}, ints {centre}, reals {eps}: layer norm, or RMS norm
     if not `centre`, of each row of packed floating [rows, n]. Weight and bias are packed [n] or WK_NONE. Mean and
     rstd are [rows], in `dtype`'s compute type. */
  WK_NORMALIZE_ROWS,

  /* Optional. outputs {out}, inputs {q, k, v, mask}, ints {causal}, reals {scale}: attention for q[b, h, l, e],
     k[b, hk, s, e] and v[b, hk, s, ev], where hk divides h. The last strides are 1. Mask is WK_NONE, or has `dtype`
     and is added to the scores [b, h, l, s], to which it is expanded. Causal hides key j from query i where j > i. */
  WK_ATTENTION,

  /* Optional. outputs {q_grad, k_grad, v_grad}, which are packed, inputs {q, k, v, mask, out_grad}; else as that. */
  WK_ATTENTION_BACKWARD,

  /* Optional. outputs {out}, inputs {in, weight, bias, addend}, ints as below: cross-correlation of in[n, c, space...]
     with weight[o, c / groups, taps...] over one to three dimensions, then activation(that + bias[o] + addend). Bias
     and addend, which has out's shape, may be WK_NONE. All have `dtype`, which is floating, and none is empty. Out is
     dense, with its channels either first or last in memory, and has the size that the window gives. */
  WK_CONVOLUTION,

  /* Optional. outputs {in_grad}, inputs {out_grad, weight, bias}: the adjoint of that in `in`, plus bias[c] or WK_NONE,
     which is also a transposed convolution. */
  WK_CONVOLUTION_INPUT_GRAD,

  /* Optional. outputs {weight_grad}, inputs {in, out_grad}: its adjoint in `weight`. */
  WK_CONVOLUTION_WEIGHT_GRAD,

  /* outputs {a, pivots, info}: LAPACK's getrf. In this and the next six, a[batch..., m, n] is overwritten, is not empty
     and has `dtype`, which is float32, float64 or complex. Every operand is packed, with matrices by columns. Pivots
     and info[batch...] are int32, and info is 0 for each matrix where all went well. */
  WK_LU,

  /* outputs {a, info}: potrf, of the lower triangle. */
  WK_CHOLESKY,

  /* outputs {a, tau}: geqrf. */
  WK_QR,

  /* Optional. outputs {a}, inputs {tau}: orgqr or ungqr. */
  WK_HOUSEHOLDER_PRODUCT,

  /* outputs {a, values, info}, ints {vectors}: syevd or heevd, of the lower triangle. */
  WK_EIGH,

  /* outputs {a, values, vectors, info}: geev, for the right vectors unless they are WK_NONE. All have `dtype`. If that
     is real, values[batch..., 2, n] holds the real parts and then the imaginary ones. */
  WK_EIG,

  /* outputs {a, values, u, vh, info}: gesvd, where m >= n. U has n or m columns; or it and vh are WK_NONE. */
  WK_SVD,

  /* outputs {out}, inputs {in}, ints {inverse}: the unscaled Fourier transform of each in[outer, :, inner], into packed
     out. Both are complex, or one is real and the other has only the first n / 2 + 1 terms: real input goes forward,
     and real output comes of the inverse. `dtype` is that of their parts, float32 or float64. */
  WK_FFT,

  /* Optional. outputs {out}, inputs {in, blocks, addend}, ints {activation}: out[m, n] = activation(in[m, k] w[n, k]' +
     addend), where w is what the packed blocks stand for (core/scalar/quantized.h). `in` may be rounded to 8 bits in
     the same groups. Out is packed, and addend is [n], [m, n] or WK_NONE. */
  WK_QUANTIZED_PRODUCT,

  /* Optional. outputs {out}, inputs {in, blocks, bias, addend, gains}: WK_CONVOLUTION with one group, by such a weight
     times the packed gains[o], unless those are WK_NONE. Its taps along three axes follow the other ints. */
  WK_QUANTIZED_CONVOLUTION,
};

const char *wk_routine_name(int routine);

/* Where each of a convolution's ints is. Of the three places for a stride, a padding (on both sides) or a dilation,
   the spatial dimensions take the last, and any left over hold 1, 0 and 1. */
enum {
  WK_CONV_STRIDE = 0,
  WK_CONV_PADDING = 3,
  WK_CONV_DILATION = 6,
  WK_CONV_GROUPS = 9,
  WK_CONV_ACTIVATION,
  WK_CONV_INTS
};

#endif
