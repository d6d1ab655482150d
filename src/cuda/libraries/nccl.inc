/* What wick uses of nccl.h. See cuda/libraries.h. */
WK_NV_CONSTANT(ncclSum, 0)
WK_NV_CONSTANT(ncclProd, 1)
WK_NV_CONSTANT(ncclMax, 2)
WK_NV_CONSTANT(ncclMin, 3)

WK_NV_CONSTANT(ncclUint8, 1)
WK_NV_CONSTANT(ncclInt32, 2)
WK_NV_CONSTANT(ncclInt64, 4)
WK_NV_CONSTANT(ncclFloat32, 7)
WK_NV_CONSTANT(ncclFloat64, 8)

WK_NV_FUNCTION(const char *, ncclGetErrorString, (int status))
WK_NV_FUNCTION(int, ncclGetUniqueId, (wk_nccl_id * id))
WK_NV_FUNCTION(int, ncclCommInitRank, (void **communicator, int ranks, wk_nccl_id id, int rank))
WK_NV_FUNCTION(int, ncclAllReduce,
               (const void *in, void *out, size_t count, int type, int operation, void *communicator, void *stream))
WK_NV_FUNCTION(int, ncclBroadcast,
               (const void *in, void *out, size_t count, int type, int root, void *communicator, void *stream))
WK_NV_FUNCTION(int, ncclAllGather,
               (const void *in, void *out, size_t count_each, int type, void *communicator, void *stream))
