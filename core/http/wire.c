#include "http/wire.h"

void trb_wire_add_head(trb_buffer *out, const trb_request *request) {
    trb_buffer_add_string(out, request->method);
    trb_buffer_add_char(out, ' ');
    trb_buffer_add_string(out, request->url.data + strlen(request->endpoint.origin));
    trb_buffer_add_string(out, " HTTP/1.1\r\nHost: ");
    trb_buffer_add_string(out, trb_endpoint_authority(&request->endpoint));
    for (trb_text rest = trb_buffer_text(&request->headers); rest.size > 0;) {
        trb_buffer_add_string(out, "\r\n");
        trb_buffer_add(out, trb_text_cut(&rest, '\0'));
    }
    if (request->body.head.data) {
        trb_buffer_add_string(out, "\r\nContent-Length: ");
        trb_buffer_add_integer(out, (int64_t)trb_body_size(&request->body));
    }
    trb_buffer_add_string(out, "\r\n\r\n");
}

static void expect_bytes(trb_wire_reader *reader, trb_reply *reply, trb_wire_stage stage,
                         uint64_t size) {
    if (size > TRB_MAX_REPLY_BODY_BYTES)
        trb_reply_fail(reply, TRB_REPLY_OVERSIZED, "the reply's body is larger than 8 MiB");
    reader->stage = stage;
    reader->remaining = (size_t)size;
}

static void begin_body(trb_wire_reader *reader, trb_reply *reply) {
    int64_t length = -1;
    bool chunked = false;
    trb_text name, value;
    for (trb_text rest = trb_buffer_text(&reply->headers);
         trb_headers_next(&rest, &name, &value);) {
        if (trb_text_equal_folded(name, TRB_TEXT("content-length"))) {
            int64_t earlier = length;
            if (!trb_text_to_natural(value, &length) || (earlier >= 0 && earlier != length))
                trb_reply_fail(reply, TRB_REPLY_BROKEN, "the reply has a bad Content-Length");
        } else if (trb_text_equal_folded(name, TRB_TEXT("transfer-encoding"))) {
            chunked = trb_text_equal_folded(value, TRB_TEXT("chunked"));
            if (!chunked)
                trb_reply_fail(reply, TRB_REPLY_BROKEN,
                               "the reply has an unknown Transfer-Encoding");
        } else if (trb_text_equal_folded(name, TRB_TEXT("connection"))) {
            reader->must_close |= trb_text_find_folded(value, TRB_TEXT("close")) != NULL;
        }
    }
    if (reply->state != TRB_REPLY_PENDING) return;

    if (reply->status == 204 || reply->status == 304 || (length == 0 && !chunked))
        reply->state = TRB_REPLY_COMPLETE;
    else if (chunked) reader->stage = TRB_WIRE_CHUNK_SIZE;
    else if (length > 0) expect_bytes(reader, reply, TRB_WIRE_SIZED_BODY, (uint64_t)length);
    else reader->stage = TRB_WIRE_BODY_UNTIL_CLOSE;
}

static void read_head_line(trb_wire_reader *reader, trb_reply *reply, trb_text line) {
    reader->must_close |= trb_text_starts_folded(line, TRB_TEXT("HTTP/1.0"));
    if (trb_reply_add_head_line(reply, line) && reply->has_head) begin_body(reader, reply);
}

static void read_chunk_size(trb_wire_reader *reader, trb_reply *reply, trb_text line) {
    trb_text digits = trb_text_trim(trb_text_cut(&line, ';'));
    bool valid = digits.size > 0 && digits.size <= 16;
    uint64_t size = 0;
    for (size_t i = 0; valid && i < digits.size; i++) {
        int digit = trb_hex_value(digits.data[i]);
        valid = digit >= 0;
        size = size << 4 | (uint64_t)digit;
    }
    if (valid) expect_bytes(reader, reply, size > 0 ? TRB_WIRE_CHUNK : TRB_WIRE_TRAILER, size);
    else trb_reply_fail(reply, TRB_REPLY_BROKEN, "the reply has a bad chunk size");
}

static void read_line(trb_wire_reader *reader, trb_reply *reply, trb_text line) {
    bool empty = trb_text_trim(line).size == 0;
    if (reader->stage == TRB_WIRE_HEAD) {
        read_head_line(reader, reply, line);
    } else if (reader->stage == TRB_WIRE_CHUNK_SIZE) {
        read_chunk_size(reader, reply, line);
    } else if (reader->stage == TRB_WIRE_CHUNK_END) {
        if (!empty)
            trb_reply_fail(reply, TRB_REPLY_BROKEN, "a chunk of the reply is longer than it says");
        reader->stage = TRB_WIRE_CHUNK_SIZE;
    } else if (empty) {
        reply->state = TRB_REPLY_COMPLETE;
    } else {
        reply->header_bytes += line.size; /* a trailer is dropped, but counts toward the cap */
    }
}

static size_t feed_line(trb_wire_reader *reader, trb_reply *reply, trb_text bytes) {
    const char *end = memchr(bytes.data, '\n', bytes.size);
    trb_text piece = end ? trb_text_between(bytes.data, end + 1) : bytes;
    if (reply->header_bytes + reader->line.size + piece.size > TRB_MAX_REPLY_HEADER_BYTES) {
        trb_reply_fail(reply, TRB_REPLY_OVERSIZED, "the reply's headers are larger than 64 KiB");
        return piece.size;
    }
    trb_buffer_add(&reader->line, piece);
    if (reader->line.failed) {
        trb_reply_fail(reply, TRB_REPLY_BROKEN, "out of memory");
    } else if (end) {
        read_line(reader, reply, trb_buffer_text(&reader->line));
        trb_buffer_clear(&reader->line);
    }
    return piece.size;
}

static size_t feed_counted(trb_wire_reader *reader, trb_reply *reply, trb_text bytes) {
    if (bytes.size > reader->remaining) bytes.size = reader->remaining;
    reader->remaining -= bytes.size;
    if (trb_reply_add_body(reply, bytes) && reader->remaining == 0) {
        if (reader->stage == TRB_WIRE_CHUNK) reader->stage = TRB_WIRE_CHUNK_END;
        else reply->state = TRB_REPLY_COMPLETE;
    }
    return bytes.size;
}

void trb_wire_feed(trb_wire_reader *reader, trb_reply *reply, trb_text bytes) {
    while (bytes.size > 0 && reply->state == TRB_REPLY_PENDING) {
        size_t taken = bytes.size;
        if (reader->stage == TRB_WIRE_BODY_UNTIL_CLOSE) trb_reply_add_body(reply, bytes);
        else if (reader->stage == TRB_WIRE_SIZED_BODY || reader->stage == TRB_WIRE_CHUNK)
            taken = feed_counted(reader, reply, bytes);
        else taken = feed_line(reader, reply, bytes);
        bytes = trb_text_after(bytes, taken);
    }
    reader->must_close |= bytes.size > 0;
}

void trb_wire_closed(trb_wire_reader *reader, trb_reply *reply) {
    reader->must_close = true;
    if (reader->stage == TRB_WIRE_BODY_UNTIL_CLOSE && reply->state == TRB_REPLY_PENDING)
        reply->state = TRB_REPLY_COMPLETE;
    else
        trb_reply_fail(reply, TRB_REPLY_BROKEN,
                       reply->status == 0 ? "the connection closed without a reply"
                                          : "the reply was cut short");
}

bool trb_wire_is_reusable(const trb_wire_reader *reader, const trb_reply *reply) {
    return reply->state == TRB_REPLY_COMPLETE && !reader->must_close;
}

void trb_wire_reset(trb_wire_reader *reader) {
    trb_buffer_free(&reader->line);
    *reader = (trb_wire_reader){0};
}
