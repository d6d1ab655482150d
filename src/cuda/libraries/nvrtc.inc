/* What wick uses of nvrtc.h. See cuda/libraries.h. */
WK_NV_FUNCTION(const char *, nvrtcGetErrorString, (int status))
WK_NV_FUNCTION(int, nvrtcVersion, (int *major, int *minor))
WK_NV_FUNCTION(int, nvrtcGetNumSupportedArchs, (int *count))
WK_NV_FUNCTION(int, nvrtcGetSupportedArchs, (int *architectures))
WK_NV_FUNCTION(int, nvrtcCreateProgram,
               (void **program, const char *source, const char *name, int header_count, const char *const *headers,
                const char *const *header_names))
WK_NV_FUNCTION(int, nvrtcDestroyProgram, (void **program))
WK_NV_FUNCTION(int, nvrtcCompileProgram, (void *program, int count, const char *const *options))
WK_NV_FUNCTION(int, nvrtcGetProgramLogSize, (void *program, size_t *size))
WK_NV_FUNCTION(int, nvrtcGetProgramLog, (void *program, char *log))
WK_NV_FUNCTION(int, nvrtcGetCUBINSize, (void *program, size_t *size))
WK_NV_FUNCTION(int, nvrtcGetCUBIN, (void *program, char *image))
WK_NV_FUNCTION(int, nvrtcGetPTXSize, (void *program, size_t *size))
WK_NV_FUNCTION(int, nvrtcGetPTX, (void *program, char *text))
