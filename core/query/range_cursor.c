#include "query/range_cursor.h"

static void free_cursor(trb_range_cursor *cursor) {
    trb_buffer_free(&cursor->page_token);
    trb_buffer_free(&cursor->next_token);
    trb_buffer_free(&cursor->sort_key);
    trb_page_free(&cursor->page);
}

trb_status trb_range_cursor_turn(trb_range_cursor *cursor, trb_text token, trb_error *error) {
    trb_buffer spare = cursor->page_token;
    cursor->page_token = cursor->next_token;
    cursor->next_token = spare;
    trb_buffer_clear(&cursor->next_token);
    trb_buffer_add(&cursor->next_token, token);
    cursor->has_answered = true;
    cursor->has_ended = token.size == 0;
    return trb_buffer_status(&cursor->next_token, error);
}

/* The list takes over the cursor's buffers, or frees them. */
static void append(trb_range_cursors *cursors, trb_range_cursor *cursor) {
    cursors->list.failed |= cursor->next_token.failed;
    trb_buffer_add(&cursors->list, (trb_text){(const char *)cursor, sizeof *cursor});
    if (cursors->list.failed) free_cursor(cursor);
}

trb_status trb_range_cursors_add(trb_range_cursors *cursors, const trb_segment *segment,
                                 trb_error *error) {
    trb_range_cursor cursor = {.target.span = segment->span,
                               .resumed = segment->progress,
                               .resumed_ties = segment->ties,
                               .run = segment->progress == TRB_NONE_READ ? 0 : TRB_FIRST_RUN,
                               .ties = segment->ties};
    cursor.ties.rows_of_last = 0; /* they are counted again as they are passed over */
    trb_buffer_add(&cursor.next_token, segment->token);
    append(cursors, &cursor);
    return trb_buffer_status(&cursors->list, error);
}

static void append_successors(trb_range_cursors *cursors, const trb_range_cursor *parent,
                              const trb_range_map *map, const trb_plan *plan) {
    trb_target target;
    for (trb_span rest = parent->target.span; trb_range_map_cut(map, &rest, &target);) {
        trb_range_cursor child = {.target = target,
                                  .has_answered = parent->has_answered,
                                  .has_ended = !trb_plan_covers(plan, &target.span),
                                  .resumed = parent->resumed,
                                  .resumed_ties = parent->resumed_ties,
                                  .run = parent->run,
                                  .ties = parent->ties};
        trb_buffer_add(&child.next_token, trb_buffer_text(&parent->next_token));
        append(cursors, &child);
    }
}

trb_status trb_range_cursors_aim(trb_range_cursors *cursors, const trb_range_map *map,
                                 const trb_plan *plan, trb_error *error) {
    trb_range_cursors aimed = {0};
    for (size_t i = 0; i < trb_range_cursors_count(cursors); i++) {
        trb_range_cursor *cursor = trb_range_cursors_at(cursors, i);
        if (trb_range_cursor_needs_page(cursor)) {
            append_successors(&aimed, cursor, map, plan);
            free_cursor(cursor);
        } else {
            append(&aimed, cursor);
        }
    }
    trb_buffer_free(&cursors->list);
    *cursors = aimed;
    return trb_buffer_status(&cursors->list, error);
}

void trb_range_cursors_free(trb_range_cursors *cursors) {
    for (size_t i = 0; i < trb_range_cursors_count(cursors); i++)
        free_cursor(trb_range_cursors_at(cursors, i));
    trb_buffer_free(&cursors->list);
}
