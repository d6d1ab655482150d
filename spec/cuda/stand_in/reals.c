#include "core/scalar/number.h"
#include "stand_in.h"

double get_real(const void *array, real_type type, int64_t index) {
  switch (type) {
    case HALF: return wk_from_float16(((const uint16_t *)array)[index]);
    case BRAIN_HALF: return wk_from_bfloat16(((const uint16_t *)array)[index]);
    case SINGLE: return ((const float *)array)[index];
    default: return ((const double *)array)[index];
  }
}

void set_real(void *array, real_type type, int64_t index, double value) {
  switch (type) {
    case HALF: ((uint16_t *)array)[index] = wk_to_float16((float)value); break;
    case BRAIN_HALF: ((uint16_t *)array)[index] = wk_to_bfloat16((float)value); break;
    case SINGLE: ((float *)array)[index] = (float)value; break;
    default: ((double *)array)[index] = value;
  }
}
