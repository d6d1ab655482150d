#include "ops/registry.h"

#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "cpu/cpu.h"
#include "cuda/cuda.h"

#define WK_LISTED(name) extern wk_family wk_family_##name;
#include "ops/families.inc"
#undef WK_LISTED

wk_family *const wk_families[] = {
#define WK_LISTED(name) &wk_family_##name,
#include "ops/families.inc"
    NULL};

enum { MOST_FUNCTIONS = 2048, SLOTS = 2 * MOST_FUNCTIONS };

static wk_function functions[MOST_FUNCTIONS];
static int function_count;
static uint16_t slots[SLOTS]; /* an open hash table of places in `functions`, from 1 */
static const wk_operator *left_out;

/* Constructors run in no stated order, so each operator is put in its place by its order. */
void wk_family_add(wk_family *family, wk_operator *op) {
  wk_operator **link = &family->first;
  while (*link && (*link)->order < op->order) link = &(*link)->next;
  op->flags |= op->implied_flags;
  op->family = family;
  op->next = *link;
  *link = op;
}

static uint16_t *slot_for(const char *path) {
  uint32_t hash = 0;
  for (const char *at = path; *at; at++) hash = 31 * hash + (unsigned char)*at;
  while (slots[hash % SLOTS] && strcmp(functions[slots[hash % SLOTS] - 1].path, path) != 0) hash++;
  return &slots[hash % SLOTS];
}

static bool begins_with_self(const char *signature) {
  const char *name = signature + strcspn(signature, " ");
  return strncmp(name, " self", strlen(" self")) == 0;
}

static bool add(const wk_operator *op, const char *name, size_t length, bool inplace) {
  char path[WK_NAME_SIZE] = "";
  if (length + 2 > sizeof path || function_count == MOST_FUNCTIONS) return false;
  memcpy(path, name, length);
  path[length] = inplace ? '_' : '\0';
  uint16_t *slot = slot_for(path);
  if (!*slot) *slot = (uint16_t)++function_count;
  wk_function *function = &functions[*slot - 1];
  if (function->count == WK_MAX_OVERLOADS) return false;
  const char *dot = strrchr(memcpy(function->path, path, sizeof path), '.');
  function->name = dot ? dot + 1 : function->path;
  function->inplace = inplace;
  function->is_method |= dot ? strncmp(path, "Tensor.", strlen("Tensor.")) == 0 : begins_with_self(op->signature);
  function->overloads[function->count++] = op;
  return true;
}

static bool add_names(const wk_operator *op) {
  for (const char *name = op->names ? op->names : op->id; *name; name += strspn(name, " ")) {
    size_t length = strcspn(name, " "), stem = length - (op->flags & WK_INPLACE_ONLY && name[length - 1] == '_');
    if (!(op->flags & WK_INPLACE_ONLY) && !add(op, name, stem, false)) return false;
    if (op->flags & (WK_INPLACE | WK_INPLACE_ONLY) && !add(op, name, stem, true)) return false;
    name += length;
  }
  return true;
}

static void start(void) {
  wk_cpu_start();
  wk_backends[WK_CPU] = &wk_cpu_backend;
  wk_backends[WK_CUDA] = &wk_cuda_backend;
  for (wk_family *const *family = wk_families; *family; family++)
    for (const wk_operator *op = (*family)->first; op; op = op->next)
      if (!add_names(op)) left_out = op;
}

bool wk_start(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, start);
  return !left_out || wk_fail(WK_RUNTIME_ERROR, "There is no room for a name of the operator %s", left_out->id);
}

const wk_function *wk_functions(int *count) {
  *count = function_count;
  return functions;
}

const wk_function *wk_function_named(const char *path) {
  uint16_t place = *slot_for(path);
  return place ? &functions[place - 1] : NULL;
}

bool wk_add_function(const wk_operator *op) {
  return add(op, op->id, strlen(op->id), false) || wk_fail(WK_RUNTIME_ERROR, "There is no room for another operator");
}
