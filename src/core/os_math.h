/* Where a system's maths library differs from the one that kernels are written for. */
#ifndef WK_CORE_OS_MATH_H
#define WK_CORE_OS_MATH_H

#include "core/scalar/number.h"

#ifdef _WIN32
/* mingw-w64 puts the x87's instructions, which know pi to 66 bits, in place of the system's functions. */
extern double (*__imp_sin)(double), (*__imp_cos)(double), (*__imp_tan)(double);
#undef sin
#undef cos
#undef tan
#define sin(x) ((__typeof__(x))__imp_sin(x))
#define cos(x) ((__typeof__(x))__imp_cos(x))
#define tan(x) ((__typeof__(x))__imp_tan(x))

/* Windows names these so, and in standard C does not declare them. */
double _j0(double), _j1(double), _y0(double), _y1(double);
#define j0 _j0
#define j1 _j1
#define y0 _y0
#define y1 _y1
#endif

#endif
