/* What wick uses of cublasLt.h. See cuda/libraries.h. */
WK_NV_CONSTANT(CUBLAS_STATUS_ALLOC_FAILED, 3)
WK_NV_CONSTANT(CUBLAS_STATUS_ARCH_MISMATCH, 8)
WK_NV_CONSTANT(CUBLAS_STATUS_NOT_SUPPORTED, 15)
WK_NV_CONSTANT(CUBLAS_OP_N, 0)
WK_NV_CONSTANT(CUBLAS_OP_T, 1)
WK_NV_CONSTANT(CUBLAS_COMPUTE_32F, 68)
WK_NV_CONSTANT(CUBLAS_COMPUTE_64F, 70)
WK_NV_CONSTANT(CUBLAS_COMPUTE_32F_FAST_TF32, 77)
WK_NV_CONSTANT(CUDA_R_32F, 0)
WK_NV_CONSTANT(CUDA_R_64F, 1)
WK_NV_CONSTANT(CUDA_R_16F, 2)
WK_NV_CONSTANT(CUDA_C_32F, 4)
WK_NV_CONSTANT(CUDA_C_64F, 5)
WK_NV_CONSTANT(CUDA_R_16BF, 14)
WK_NV_CONSTANT(CUBLASLT_EPILOGUE_DEFAULT, 1)
WK_NV_CONSTANT(CUBLASLT_EPILOGUE_BIAS, 4)
WK_NV_CONSTANT(CUBLASLT_EPILOGUE_GELU, 32)
WK_NV_CONSTANT(CUBLASLT_MATMUL_DESC_TRANSA, 3)                    /* int32_t */
WK_NV_CONSTANT(CUBLASLT_MATMUL_DESC_TRANSB, 4)                    /* int32_t */
WK_NV_CONSTANT(CUBLASLT_MATMUL_DESC_EPILOGUE, 7)                  /* uint32_t */
WK_NV_CONSTANT(CUBLASLT_MATMUL_DESC_BIAS_POINTER, 8)              /* const void * */
WK_NV_CONSTANT(CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, 5)             /* int32_t */
WK_NV_CONSTANT(CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, 6)    /* int64_t */
WK_NV_CONSTANT(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, 1)       /* uint64_t */
WK_NV_CONSTANT(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, 5)     /* uint32_t, as are the next three */
WK_NV_CONSTANT(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, 6)
WK_NV_CONSTANT(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, 7)
WK_NV_CONSTANT(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, 8)

WK_NV_FUNCTION(const char *, cublasLtGetStatusString, (int status))
WK_NV_FUNCTION(int, cublasLtCreate, (void **handle))
WK_NV_FUNCTION(int, cublasLtMatrixLayoutCreate,
               (void **layout, int type, uint64_t rows, uint64_t columns, int64_t lead))
WK_NV_FUNCTION(int, cublasLtMatrixLayoutSetAttribute, (void *layout, int attribute, const void *value, size_t size))
WK_NV_FUNCTION(int, cublasLtMatrixLayoutDestroy, (void *layout))
WK_NV_FUNCTION(int, cublasLtMatmulDescCreate, (void **operation, int compute_type, int scale_type))
WK_NV_FUNCTION(int, cublasLtMatmulDescSetAttribute, (void *operation, int attribute, const void *value, size_t size))
WK_NV_FUNCTION(int, cublasLtMatmulDescDestroy, (void *operation))
WK_NV_FUNCTION(int, cublasLtMatmulPreferenceCreate, (void **preference))
WK_NV_FUNCTION(int, cublasLtMatmulPreferenceSetAttribute,
               (void *preference, int attribute, const void *value, size_t size))
WK_NV_FUNCTION(int, cublasLtMatmulPreferenceDestroy, (void *preference))
WK_NV_FUNCTION(int, cublasLtMatmulAlgoGetHeuristic,
               (void *handle, void *operation, void *a_layout, void *b_layout, void *c_layout, void *d_layout,
                void *preference, int wanted, wk_cublas_choice *choices, int *found))
WK_NV_FUNCTION(int, cublasLtMatmul,
               (void *handle, void *operation, const void *alpha, const void *a, void *a_layout, const void *b,
                void *b_layout, const void *beta, const void *c, void *c_layout, void *d, void *d_layout,
                const void *algorithm, void *workspace, size_t workspace_bytes, void *stream))
