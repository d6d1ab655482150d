/* Bessel functions and Airy's Ai. Equation numbers are those of the NIST Digital Library of Mathematical
   Functions (DLMF). */
#ifndef WK_CORE_SCALAR_BESSEL_H
#define WK_CORE_SCALAR_BESSEL_H

#ifndef __CUDACC_RTC__
#include "core/scalar/special.h"
#endif

#define WK_EULER_GAMMA 0.57721566490153286061

/* From one term of the large-argument expansions (DLMF 10.17.1) to the kth. */
WK_INLINE double wk_hankel_ratio(double order, int k, double x) {
  return (4 * order * order - (2 * k - 1) * (2 * k - 1)) / (8 * k * x);
}

/* The series about zero of I where `sign` is 1 (DLMF 10.25.2), and of J where it is -1. The order is 0 or 1. */
WK_INLINE double wk_bessel_series(int order, int sign, double x, int terms) {
  double square = sign * x * x / 4, sum = 1;
  WK_UNROLLED
  for (int k = terms; k > 0; k--) sum = 1 + sum * (square * (1.0 / (k * (k + order))));
  return order ? sum * x / 2 : sum;
}

/* The same of K (DLMF 10.31.1), and of -pi Y / 2 (10.8.1). */
WK_INLINE double wk_bessel_log_series(int order, int sign, double x, int terms) {
  double square = sign * x * x / 4, logarithm = wk_math_log(x) - WK_LN2;
  double term = 1, digamma = -WK_EULER_GAMMA, sum = 0;
  WK_UNROLLED
  for (int k = 1; k <= terms; k++) {
    sum += term * (digamma + order / (2.0 * k) - logarithm);
    term *= square * (1.0 / (k * (k + order)));
    digamma += 1.0 / k;
  }
  return order ? 1 / x - sign * sum * x / 2 : sum;
}

/* e^(rate x), which is 1 at a rate of 0 even for an infinite x. Choosing by the rate, and not by a branch, keeps the
   compiler from making a copy of the whole loop for each choice. */
WK_INLINE double wk_bessel_scale(double rate, double x) { return wk_math_exp(rate * (x > 2000 ? 2000 : x)); }

/* I, times e^-|x| if `scaled` is 1 and not 0. DLMF 10.40.1 takes over once it reaches the precision that is wanted. */
WK_INLINE double wk_bessel_i(int order, double x, double scaled, bool in_float) {
  double size = fabs(x), inverse = 1 / size, sum = 1;
  const int terms = in_float ? 10 : 26;
  bool far = size > (in_float ? 10 : 20);
  WK_UNROLLED
  for (int k = terms; k > 0; k--) sum = 1 - sum * (inverse * wk_hankel_ratio(order, k, 1));
  double near = wk_bessel_series(order, 1, size, in_float ? 18 : 35);
  double scale = wk_bessel_scale(far ? (1 - scaled) / 2 : -scaled, size);
  sum *= sqrt(inverse) * (1 / WK_SQRT_2PI) * scale;
  double value = (far ? sum : near) * scale;
  return order ? copysign(value, x) : value;
}

/* From 2 up, J + iY is modulus / sqrt(x) at the angle x + phase / x - (2 order + 1) pi / 4 (DLMF 10.18), and K is
   decay / sqrt(x) times e^-x. Those three are nearly constant, and are fitted in (x - 6) / (x + 2) for each order. */
enum { WK_ORDER_0, WK_ORDER_1, WK_ORDER_THIRD, WK_FITTED_TERMS = 22 };

WK_TABLE double wk_bessel_modulus[][WK_FITTED_TERMS] = {
    {0.7965557208662605,      0.003409131477712051,   -0.003085637273206115,   0.0013253410619504895,
     -0.00040477157738065637, 0.00010940217689469507, -3.220188067735387e-05,  9.676258767309999e-06,
     -2.735661413241357e-06,  8.361495423414094e-07,  -2.551678864371708e-07,  7.275078953093317e-08,
     -2.3954804611151072e-08, 7.007465497168577e-09,  -2.0670607788310874e-09, 7.476184912735502e-10,
     -1.671218903658938e-10,  8.551498380940798e-11,  -2.3829899306029168e-11, -3.955562578993717e-12,
     -4.25566705256641e-12,   1.9416739125813856e-12},
    {0.8019323336560216,     -0.010531059840678694,   0.009885183537462915,   -0.004685347723430743,
     0.0017010587381600815,  -0.0005502391919555438,  0.0001745414957897529,  -5.474886533962357e-05,
     1.6822760687866374e-05, -5.2380326092693375e-06, 1.6400794003772371e-06, -5.095582768197273e-07,
     1.631951668327525e-07,  -5.1683562221819024e-08, 1.6359476720251128e-08, -5.389253971528695e-09,
     1.7250677844114993e-09, -5.96956888755849e-10,   1.4778084590517673e-10, -3.278807425470708e-11,
     3.536527560700716e-11,  -1.2662846850920946e-11},
    {0.7971450739547339,      0.001900083416469666,   -0.0017267788142676273,  0.0007502046961421663,
     -0.00023412074280439895, 6.478829336661346e-05,  -1.921923511376592e-05,  5.8082018541809515e-06,
     -1.6673398686282256e-06, 5.10971091737356e-07,   -1.566730947170202e-07,  4.542750623201586e-08,
     -1.482936859320107e-08,  4.4047809272484254e-09, -1.3149528399879522e-09, 4.641452133801559e-10,
     -1.1283139771155282e-10, 5.223269876581419e-11,  -1.430985604887606e-11,  -1.3478817090199557e-12,
     -2.658165105084401e-12,  1.1599256475726979e-12},
};

WK_TABLE double wk_bessel_phase[][WK_FITTED_TERMS] = {
    {-0.12332718483798427,    -0.004152367214500862,   0.0034411357268306518,   -0.0011223229274478562,
     0.000171569480532768,    -1.8280236823980095e-05, 9.758792083908324e-06,   -2.2139575799610235e-06,
     8.486454410133501e-08,   -2.2250087010898473e-07, 2.6128048869684497e-08,  4.78660047045941e-09,
     1.032080020056511e-08,   2.007360304005047e-09,   4.455793203304569e-10,   -3.493441368782721e-10,
     -3.2566130512345093e-10, -2.2819785948779987e-10, -3.9693527767529285e-11, 4.1288678982178e-11,
     2.230372537095545e-11,   2.1308753687032484e-12},
    {0.3706901587801982,      0.010914142787934176,   -0.009544603570286296,  0.0037042812518525846,
     -0.0009090568360539151,  0.00017880506012950566, -4.069886556618211e-05, 7.196514861015445e-06,
     -3.1075752592153953e-07, 7.976301023656653e-08,  4.991079220411054e-08,  -3.80584607361388e-08,
     -2.9469027747652977e-09, -4.180952979531438e-09, 1.8462678129304053e-10, 3.578032394569948e-10,
     4.046637548203492e-10,   2.4843020279378954e-10, 2.8732065036911384e-11, -5.33050347690036e-11,
     -2.2943756265709926e-11, -1.0363688579192463e-12},
    {-0.06852962692357298,    -0.002275295566096781,   0.0018957441381039295,   -0.0006299180492324931,
     0.00010252583165942458,  -1.206567534188996e-05,  5.47247566916549e-06,    -1.254518981464554e-06,
     6.869014988858755e-08,   -1.1806676090222655e-07, 1.4910695431372515e-08,  2.249196513757075e-09,
     5.298408664764853e-09,   9.904908137277331e-10,   2.191850739233628e-10,   -1.807672726745902e-10,
     -1.6605437534196537e-10, -1.1537067193186492e-10, -1.9302625915334424e-11, 2.127288113337402e-11,
     1.1194920135761477e-11,  1.010312180836456e-12},
};

WK_TABLE double wk_bessel_decay[][WK_FITTED_TERMS] = {
    {1.2293085913278639,      0.029573143444383037,   -0.007021395962300127,   0.0018489729877124563,
     -0.0005063470870776731,  0.00014308737157105454, -4.124301882975785e-05,  1.2088401274934244e-05,
     -3.5862398708001726e-06, 1.0753672133006502e-06, -3.2510468974203414e-07, 9.902987342252277e-08,
     -3.034718152026523e-08,  9.352009585655536e-09,  -2.887126050081564e-09,  8.969469937852701e-10,
     -2.8860059293032605e-10, 9.08962135576913e-11,   -2.1963315998920215e-11, 6.680088265905958e-12,
     -4.872800272178765e-12,  1.5877062531626093e-12},
    {1.3280543310079713,     -0.09540363656445468,   0.02673682492522155,    -0.007902886214759201,
     0.0023906051678102376,  -0.0007351926746057176, 0.00022860631762668172, -7.17010485794262e-05,
     2.2635477363774343e-05, -7.184413650922899e-06, 2.290112136197879e-06,  -7.327032424007665e-07,
     2.351838554574308e-07,  -7.568519583658229e-08, 2.4326064555609187e-08, -7.854421250245585e-09,
     2.6434811518074045e-09, -8.631752556188776e-10, 2.053435181931701e-10,  -6.413488749081845e-11,
     5.2437928106280154e-11, -1.7592510655199222e-11},
    {1.239922857711026,       0.016562821920512318,  -0.004011498729096014,   0.0010712248923371802,
     -0.00029704539894791877, 8.485180642024673e-05, -2.470108348924828e-05,  7.305220097322117e-06,
     -2.1854974238468696e-06, 6.604501071115814e-07, -2.0114032830131764e-07, 6.169209282407386e-08,
     -1.9030087540942233e-08, 5.900904320888181e-09, -1.8324073176760401e-09, 5.7248094742965e-10,
     -1.8541305255233219e-10, 5.870878371241839e-11, -1.4159809881098535e-11, 4.324015287141671e-12,
     -3.207449163768976e-12,  1.0496837771507703e-12},
};

/* The even and the odd terms make two chains, each half as long. */
WK_INLINE double wk_bessel_fit(const double *terms, double x) {
  double u = 1 - 8 / (x + 2), even = terms[WK_FITTED_TERMS - 2], odd = terms[WK_FITTED_TERMS - 1];
  WK_UNROLLED
  for (int k = WK_FITTED_TERMS - 4; k >= 0; k -= 2) {
    even = even * (u * u) + terms[k];
    odd = odd * (u * u) + terms[k + 1];
  }
  return even + odd * u;
}

/* modulus / sqrt(x) times the cosine of x + phase / x - pi / 4, less some quarter turns. */
WK_INLINE double wk_bessel_wave(int order, double x, int quarters) {
  double inverse = 1 / x, lag = -wk_bessel_fit(wk_bessel_phase[order], x) * inverse;
  double modulus = wk_bessel_fit(wk_bessel_modulus[order], x) * sqrt(inverse);
#ifdef __CUDACC_RTC__
  return modulus * cos(x - (lag + (2 * quarters + 1) * (WK_PI / 4)));
#else
  return modulus * wk_sine_double(wk_reduce_lagging_angle(x, lag, true), (uint32_t)(5 - quarters));
#endif
}

/* J and Y of order 0 or 1, for an x that is a modest angle. Y's is positive. */
WK_INLINE double wk_modest_bessel_j(int order, double x) {
  double near = wk_bessel_series(order, -1, fabs(x), 12), far = wk_bessel_wave(order, fabs(x), order);
  return (fabs(x) < 2 ? near : far) * (order ? copysign(1.0, x) : 1);
}

WK_INLINE double wk_modest_bessel_y(int order, double x) {
  double near = wk_bessel_log_series(order, -1, x, 13) * (-2 / WK_PI), far = wk_bessel_wave(order, x, order + 1);
  return x < 2 ? near : far;
}

/* K, times e^x if `scaled` is 1. */
WK_INLINE double wk_bessel_k(int order, double x, double scaled) {
  double near = wk_bessel_log_series(order, 1, x, 13), far = wk_bessel_fit(wk_bessel_decay[order], x) / sqrt(x);
  double value = (x > 2 ? far : near) * wk_bessel_scale(x > 2 ? scaled - 1 : scaled, x);
  return x == 0 ? WK_INFINITY : value;
}

/* By its Maclaurin series (DLMF 9.4.1) around zero, and beyond through Bessel functions of order 1/3 (9.6.1, 9.6.6).
   Past the greatest zeta, rounding has left no digit of the angle, and the wave is taken as its mean. */
WK_INLINE double wk_airy_ai(double x) {
  double size = fabs(x), root = sqrt(size), zeta = 2. / 3 * size * root, cube = x * x * x, even = 1, odd = 1;
  WK_UNROLLED
  for (int k = 36; k > 0; k -= 3) {
    even = 1 + even * (cube * (1.0 / (k * (k - 1))));
    odd = 1 + odd * (cube * (1.0 / (k * (k + 1))));
  }
  double near = 0.35502805388781723926 * even - 0.25881940379280679841 * x * odd;
  double falling = wk_bessel_fit(wk_bessel_decay[WK_ORDER_THIRD], zeta) * wk_math_exp(-zeta) / (WK_PI * sqrt(2 * root));
  double waving = wk_bessel_wave(WK_ORDER_THIRD, zeta, 0) * root * (1 / 1.73205080756887729353);
  double far = x > 0 ? falling : waving;
  far = zeta < 1e15 ? far : x * 0;
  return zeta < 2 ? near : far;
}

#endif
