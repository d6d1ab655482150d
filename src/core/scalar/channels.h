/* Loops for item kernels over packed [outer, channels, inner], with ints {outer, channels, inner, channels in an item}.
   Where inner is 1 an item has several channels, vectorised side by side; otherwise it has one. In the code given to
   a loop, `c` is the channel within the item and `base + i` is the element's offset. */
#ifndef WK_CORE_SCALAR_CHANNELS_H
#define WK_CORE_SCALAR_CHANNELS_H

#ifndef __CUDACC_RTC__
#include "core/scalar/fold.h"
#endif

enum { WK_MOST_CHANNELS = 64 };

typedef struct wk_channels {
  int64_t outer, all, inner;
  int64_t first, count; /* the item's */
} wk_channels;

WK_INLINE wk_channels wk_channels_of(const wk_frame *k, int64_t item) {
  int64_t first = item * k->ints[3], left = k->ints[1] - first;
  wk_channels group = {k->ints[0], k->ints[1], k->ints[2], first, left < k->ints[3] ? left : k->ints[3]};
  return group;
}

/* Sets means[c], which are doubles, to the mean of `term`. */
#define WK_CHANNEL_MEANS(means, group, term)                                                                           \
  do {                                                                                                                 \
    const int64_t channels_ = (group).count, inner_ = (group).inner, stride_ = (group).all * inner_;                   \
    for (int64_t c = 0; c < channels_; c++) (means)[c] = 0;                                                            \
    for (int64_t o_ = 0, base = (group).first * inner_; o_ < (group).outer; o_++, base += stride_) {                   \
      if (inner_ == 1) {                                                                                               \
        WK_EACH_VECTOR_LANE (i, channels_) {                                                                           \
          const int64_t c = i;                                                                                         \
          (means)[c] += (term);                                                                                        \
        }                                                                                                              \
      } else {                                                                                                         \
        const int64_t c = 0;                                                                                           \
        T plane_ = 0;                                                                                                  \
        WK_SUM_OVER(plane_, i, inner_, term);                                                                          \
        (means)[c] += plane_;                                                                                          \
      }                                                                                                                \
    }                                                                                                                  \
    for (int64_t c = 0; c < channels_; c++) (means)[c] /= (double)((group).outer * inner_);                            \
  } while (0)

/* Sets each of the item's elements of `out` to `value`. */
#define WK_CHANNEL_FILL(out, group, value)                                                                             \
  do {                                                                                                                 \
    const int64_t channels_ = (group).count, inner_ = (group).inner, stride_ = (group).all * inner_;                   \
    for (int64_t o_ = 0, base = (group).first * inner_; o_ < (group).outer; o_++, base += stride_) {                   \
      if (inner_ == 1) {                                                                                               \
        WK_EACH_VECTOR_LANE (i, channels_) {                                                                           \
          const int64_t c = i;                                                                                         \
          (out)[base + i] = (value);                                                                                   \
        }                                                                                                              \
      } else {                                                                                                         \
        const int64_t c = 0;                                                                                           \
        WK_EACH_VECTOR_LANE (i, inner_) (out)[base + i] = (value);                                                     \
      }                                                                                                                \
    }                                                                                                                  \
  } while (0)

#endif
