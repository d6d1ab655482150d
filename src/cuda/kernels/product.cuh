/* The matrix products that cuBLASLt declines: integers, and bfloat16 on older cards. A thread makes one element. */

template <class E> WK_INLINE E *element_of(const wk_cuda_matrices &m, int64_t batch, int64_t row, int64_t column) {
  return (E *)m.data + batch * m.batch_stride + row * m.row_stride + column * m.column_stride;
}

template <class T> WK_INLINE T multiply_add(T x, T y, T sum) {
  if constexpr (is_complex<T>) return {sum.re + x.re * y.re - x.im * y.im, sum.im + x.re * y.im + x.im * y.re};
  else if constexpr (is_float<T>) return sum + x * y;
  else return (T)((uint64_t)sum + (uint64_t)x * (uint64_t)y);
}

template <class T, class Out, class E> WK_INLINE void plain_product(const wk_cuda_product &p) {
  int64_t flat = thread_along_x(), column = flat % p.n, row = flat / p.n % p.m, batch = flat / p.n / p.m;
  if (batch >= p.batch) return;
  const E *a = element_of<E>(p.a, batch, row, 0), *b = element_of<E>(p.b, batch, 0, column);
  Out *out = element_of<Out>(p.out, batch, row, column);
  T sum = T();
  for (int64_t i = 0; i < p.k; i++)
    sum = multiply_add(convert<T>(a[i * p.a.column_stride]), convert<T>(b[i * p.b.row_stride]), sum);
  T kept = p.beta == 0 ? T() : multiply_add(convert<T>(p.beta), convert<T>(*out), T());
  *out = convert<Out>(multiply_add(convert<T>(p.alpha), sum, kept));
}
