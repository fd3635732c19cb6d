#include "query/stream.h"

static void free_stream(trb_stream *stream) {
    trb_buffer_free(&stream->page_token);
    trb_buffer_free(&stream->next_token);
    trb_buffer_free(&stream->sort_key);
    trb_page_free(&stream->page);
}

trb_status trb_stream_turn(trb_stream *stream, trb_text token, trb_error *error) {
    trb_buffer spare = stream->page_token;
    stream->page_token = stream->next_token;
    stream->next_token = spare;
    trb_buffer_clear(&stream->next_token);
    trb_buffer_add(&stream->next_token, token);
    stream->has_answered = true;
    stream->has_ended = token.size == 0;
    return trb_buffer_status(&stream->next_token, error);
}

/* The list takes over the stream's buffers, or frees them. */
static void append(trb_streams *streams, trb_stream *stream) {
    streams->list.failed |= stream->next_token.failed;
    trb_buffer_add(&streams->list, (trb_text){(const char *)stream, sizeof *stream});
    if (streams->list.failed) free_stream(stream);
}

trb_status trb_streams_add(trb_streams *streams, const trb_segment *segment, trb_error *error) {
    trb_stream stream = {.target.span = segment->span,
                         .resumed = segment->progress,
                         .resumed_ties = segment->ties,
                         .run = segment->progress == TRB_NONE_READ ? 0 : TRB_FIRST_RUN,
                         .ties = segment->ties};
    stream.ties.rows_of_last = 0; /* they are counted again as they are passed over */
    trb_buffer_add(&stream.next_token, segment->token);
    append(streams, &stream);
    return trb_buffer_status(&streams->list, error);
}

static void append_successors(trb_streams *streams, const trb_stream *parent,
                              const trb_range_map *map, const trb_plan *plan) {
    trb_target target;
    for (trb_span rest = parent->target.span; trb_range_map_cut(map, &rest, &target);) {
        trb_stream child = {.target = target,
                            .has_answered = parent->has_answered,
                            .has_ended = !trb_plan_covers(plan, &target.span),
                            .resumed = parent->resumed,
                            .resumed_ties = parent->resumed_ties,
                            .run = parent->run,
                            .ties = parent->ties};
        trb_buffer_add(&child.next_token, trb_buffer_text(&parent->next_token));
        append(streams, &child);
    }
}

trb_status trb_streams_aim(trb_streams *streams, const trb_range_map *map, const trb_plan *plan,
                           trb_error *error) {
    trb_streams aimed = {0};
    for (size_t i = 0; i < trb_streams_count(streams); i++) {
        trb_stream *stream = trb_streams_at(streams, i);
        if (trb_stream_needs_page(stream)) {
            append_successors(&aimed, stream, map, plan);
            free_stream(stream);
        } else {
            append(&aimed, stream);
        }
    }
    trb_buffer_free(&streams->list);
    *streams = aimed;
    return trb_buffer_status(&streams->list, error);
}

void trb_streams_free(trb_streams *streams) {
    for (size_t i = 0; i < trb_streams_count(streams); i++) free_stream(trb_streams_at(streams, i));
    trb_buffer_free(&streams->list);
}
