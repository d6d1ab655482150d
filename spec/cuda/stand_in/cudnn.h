/* What cuDNN's convolutions and its graphs share. */
#ifndef WK_SPEC_STAND_IN_CUDNN_H
#define WK_SPEC_STAND_IN_CUDNN_H

#include "stand_in.h"

enum { BAD_PARAMETER = 2000 };

/* Whether it is the current device's. A handle points at its stream. */
bool is_current(void *handle);
/* Whether STAND_IN_CUDNN_FAILS names the function. */
bool is_told_to_fail(const char *function);
real_type real_of(int type);

#endif
