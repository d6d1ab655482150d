#ifndef WK_CPU_FFT_H
#define WK_CPU_FFT_H

#include "core/launch.h"

bool wk_cpu_fft(const wk_launch *launch);

#endif
