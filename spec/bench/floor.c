/* The floor: a bare libcurl loop that signs, encodes and parses nothing. It has the library's
 * buffer sizes and reports as client.lua does.
 *
 *     bench_floor 1.1|2 IN_FLIGHT URL read|write PAYLOAD_BYTES COUNT [HEADER]... */
#include <curl/curl.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum {
    DOCUMENT_FIELD_BYTES = 300,
    SMALL_BUFFER_BYTES = 16 * 1024,
    LARGE_BUFFER_BYTES = 64 * 1024,
    MOST_IN_FLIGHT = 64,
    LONGEST_POLL_MILLISECONDS = 1000
};

// NOLINTNEXTLINE(readability-non-const-parameter): libcurl's signature
static size_t discard(char *bytes, size_t one, size_t size, void *context) {
    (void)bytes, (void)one, (void)context;
    return size;
}

static double seconds(clockid_t clock) {
    struct timespec now;
    (void)clock_gettime(clock, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static void repeat(CURL *easy, long count) {
    for (long done = 0; done < count; done++)
        if (curl_easy_perform(easy) != CURLE_OK) abort();
}

/* Each handle starts again as soon as it has ended. */
static void repeat_together(CURLM *multi, CURL **handles, long in_flight, long count) {
    long started = 0, ended = 0;
    while (started < in_flight && started < count) curl_multi_add_handle(multi, handles[started++]);
    while (ended < count) {
        int left;
        curl_multi_poll(multi, NULL, 0, LONGEST_POLL_MILLISECONDS, NULL);
        curl_multi_perform(multi, &left);
        for (const CURLMsg *message; (message = curl_multi_info_read(multi, &left)); ended++) {
            CURL *easy = message->easy_handle;
            if (message->data.result != CURLE_OK) abort();
            curl_multi_remove_handle(multi, easy);
            if (started++ < count) curl_multi_add_handle(multi, easy);
        }
    }
}

static void run(CURLM *multi, CURL **handles, long in_flight, long count) {
    if (in_flight == 1) repeat(handles[0], count);
    else repeat_together(multi, handles, in_flight, count);
}

static long peak_kib(void) {
    char line[128];
    long peak = 0;
    FILE *status = fopen("/proc/self/status", "r");
    while (status && fgets(line, sizeof line, status))
        if (strncmp(line, "VmHWM:", 6) == 0) peak = strtol(line + 6, NULL, 10);
    if (status) (void)fclose(status);
    return peak;
}

int main(int count, char **arguments) {
    if (count < 7) return 2;
    long version = strcmp(*++arguments, "2") == 0 ? CURL_HTTP_VERSION_2TLS : CURL_HTTP_VERSION_1_1;
    long in_flight = strtol(*++arguments, NULL, 10);
    if (in_flight < 1 || in_flight > MOST_IN_FLIGHT) return 2;
    count -= 2;
    long size = strtol(arguments[3], NULL, 10) * 4 / 3 + DOCUMENT_FIELD_BYTES;
    long operations = strtol(arguments[4], NULL, 10);
    char *body = malloc((size_t)size);
    if (!body) return 1;
    struct curl_slist *headers = curl_slist_append(NULL, "Expect:");
    for (int i = 5; i < count; i++) headers = curl_slist_append(headers, arguments[i]);
    CURL *easy = curl_easy_init();
    curl_easy_setopt(easy, CURLOPT_URL, arguments[1]);
    curl_easy_setopt(easy, CURLOPT_HTTP_VERSION, version);
    curl_easy_setopt(easy, CURLOPT_CAINFO, getenv("SSL_CERT_FILE"));
    curl_easy_setopt(easy, CURLOPT_PROXY, "");
    curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(easy, CURLOPT_FAILONERROR, 1L);
    curl_easy_setopt(easy, CURLOPT_HTTPHEADER, headers);
    curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, discard);
    bool writing = strcmp(arguments[2], "write") == 0;
    curl_easy_setopt(
        easy, CURLOPT_UPLOAD_BUFFERSIZE,
        (long)(writing && size > SMALL_BUFFER_BYTES ? LARGE_BUFFER_BYTES : SMALL_BUFFER_BYTES));
    if (writing) {
        curl_easy_setopt(easy, CURLOPT_POSTFIELDSIZE, size);
        curl_easy_setopt(easy, CURLOPT_POSTFIELDS, memset(body, 'A', (size_t)size));
    }

    CURL *handles[MOST_IN_FLIGHT] = {easy};
    for (long i = 1; i < in_flight; i++) handles[i] = curl_easy_duphandle(easy);
    CURLM *multi = curl_multi_init();
    curl_multi_setopt(multi, CURLMOPT_MAXCONNECTS, in_flight);

    run(multi, handles, in_flight, operations / 4);
    double cpu = seconds(CLOCK_PROCESS_CPUTIME_ID), wall = seconds(CLOCK_MONOTONIC);
    run(multi, handles, in_flight, operations);
    printf("%f %f %ld\n", seconds(CLOCK_PROCESS_CPUTIME_ID) - cpu, seconds(CLOCK_MONOTONIC) - wall,
           peak_kib());
    for (long i = 0; i < in_flight; i++) curl_easy_cleanup(handles[i]);
    curl_multi_cleanup(multi);
    curl_slist_free_all(headers);
    free(body);
    return 0;
}
