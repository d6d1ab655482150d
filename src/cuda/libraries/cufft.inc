/* What wick uses of cufftXt.h. See cuda/libraries.h. */
WK_NV_CONSTANT(CUFFT_ALLOC_FAILED, 2)

WK_NV_FUNCTION(int, cufftCreate, (int *plan))
WK_NV_FUNCTION(int, cufftSetAutoAllocation, (int plan, int allocates))
WK_NV_FUNCTION(int, cufftXtMakePlanMany,
               (int plan, int rank, long long *sizes, long long *in_sizes, long long in_stride, long long in_distance,
                int in_type, long long *out_sizes, long long out_stride, long long out_distance, int out_type,
                long long batch, size_t *workspace_bytes, int compute_type))
WK_NV_FUNCTION(int, cufftSetStream, (int plan, void *stream))
WK_NV_FUNCTION(int, cufftSetWorkArea, (int plan, void *workspace))
/* The direction is the sign of the exponent. */
WK_NV_FUNCTION(int, cufftXtExec, (int plan, void *in, void *out, int direction))
WK_NV_FUNCTION(int, cufftDestroy, (int plan))
