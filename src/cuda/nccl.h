/* Collectives between GPUs, through NCCL. A process takes part with one device, on a stream of NCCL's own. */
#ifndef WK_CUDA_NCCL_H
#define WK_CUDA_NCCL_H

#include "core/collective.h"
#include "cuda/cuda.h"
#include "cuda/libraries.h"

bool wk_nccl_is_connected(void);
/* NCCL must be open for these two. Every rank connects at once, with the id that one of them made. */
bool wk_nccl_new_id(wk_nccl_id *id);
bool wk_nccl_connect(wk_device device, const wk_nccl_id *id, const wk_world *world);

/* That the tensor is on the device that was connected. */
bool wk_nccl_check_device(const wk_tensor *tensor);
/* Queues the collective to follow the current stream's work so far, and records its end in `done`. */
bool wk_nccl_queue(const wk_collective *collective, const wk_world *world, wk_cuda_event *done);
/* Holds the current stream's later work back until then. An event that was never recorded holds nothing. */
bool wk_nccl_await(const wk_cuda_event *done);

#endif
