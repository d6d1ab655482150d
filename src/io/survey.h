/* Quick passes over the formats that do not state the size of their description. They build nothing, so a file that is
   past a limit is refused before its reader, in Lua, has spent any time or memory on it.

   Each starts at an offset and fails only for a limit. Where the bytes make no sense it stops, as the reader will stop
   there too, and explain. */
#ifndef WK_IO_SURVEY_H
#define WK_IO_SURVEY_H

#include "io/header.h"

/* One pickle, up to its last instruction. */
bool wk_survey_pickle(const wk_source *source, int64_t offset);
/* From the counts of tensors and keys to the end of the list of tensors. */
bool wk_survey_gguf(const wk_source *source, int64_t offset);

/* A schema is a row of WK_SCHEMA_FIELDS bytes for each sort of message, the outermost first. The byte at a field's
   number is one of these, or WK_FIRST_MESSAGE plus the row of the message that the field holds. */
enum { WK_OPAQUE_FIELD, WK_VARINTS_FIELD, WK_FLOATS_FIELD, WK_FIRST_MESSAGE, WK_SCHEMA_FIELDS = 32 };

bool wk_survey_protobuf(const wk_source *source, int64_t offset, wk_string schema);

#endif
