/* The CUDA back end, as the rest of wick sees it. Nothing of NVIDIA's is opened until a device is asked for. */
#ifndef WK_CUDA_CUDA_H
#define WK_CUDA_CUDA_H

#include "core/device.h"

extern const wk_backend wk_cuda_backend;

/* 0 where there is no driver or no card. It starts no device. */
int wk_cuda_device_count(void);
/* Whether any device has been started. */
bool wk_cuda_is_initialized(void);

#endif
