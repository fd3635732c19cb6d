/* The condition of a patch. Cosmos takes no parameters there, so they are written in as literals.
 */
#ifndef TRB_PREDICATE_H
#define TRB_PREDICATE_H

#include "support/buffer.h"

typedef struct {
    trb_text name;  /* with its '@' */
    trb_text value; /* JSON, which is also a literal of the query language */
} trb_parameter;

typedef struct {
    trb_text clause; /* FROM c WHERE ...; optional */
    const trb_parameter *parameters;
    size_t parameter_count;
    const trb_text *required_paths; /* JSON Pointers that must be defined */
    size_t required_path_count;
} trb_predicate;

/* Writes nothing when there is no clause and no path. A parameter replaces a whole token outside
 * string literals and comments. */
trb_status trb_predicate_write(const trb_predicate *predicate, trb_buffer *out, trb_error *error);

#endif
