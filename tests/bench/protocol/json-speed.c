/* How fast the JSON index scans a tool result of 8 MiB, beside a plain copy of the same bytes. */
#include "protocol/base/clock.h"
#include "protocol/base/log.h"
#include "protocol/json/splice.h"

#include <stdio.h>

#define RESULT_BYTES (8 * MIB)
#define ROUNDS 40

/* A result is made of `parts` in a random order, so that no branch predictor can learn it. */
typedef struct Sample {
    const char *name;
    bool structured;
    List parts;
} Sample;

static void put_result(Buf *out, const Sample *sample) {
    unsigned short seed[3] = {1};
    size_t count = list_count(sample->parts);
    buf_puts(out, "{\"jsonrpc\":\"2.0\",\"id\":1,\"result\":{");
    buf_puts(out, sample->structured ? "\"structuredContent\":{\"rows\":["
                                     : "\"content\":[{\"type\":\"text\",\"text\":\"");
    while (out->len < RESULT_BYTES)
        buf_puts(out, sample->parts[(size_t)nrand48(seed) % count]);
    buf_puts(out, sample->structured ? "null]}}}" : "\"}]}}");
}

static void measure(const Sample *sample) {
    SCOPED(Buf) text = {0};
    SCOPED(Buf) copy = {0};
    SCOPED(JsonDoc) doc = {0};
    uint64_t scan_us = UINT64_MAX, copy_us = UINT64_MAX;
    Error error;
    put_result(&text, sample);
    for (int round = 0; round < ROUNDS; round++) {
        uint64_t start = clock_us();
        buf_resize(&copy, 0);
        buf_put(&copy, buf_str(&text));
        uint64_t copied = clock_us();
        if (!json_parse(&doc, buf_str(&text), &error))
            log_fatal("%s: %s", sample->name, error.text);
        uint64_t scanned = clock_us();
        copy_us = MIN(copy_us, copied - start);
        scan_us = MIN(scan_us, scanned - copied);
    }
    printf("%-20s %9zu %8.2f %7.1f %8.2f\n", sample->name, doc.nodes.count, (double)scan_us / 1e3,
           (double)text.len / (double)scan_us / 1e3, (double)copy_us / 1e3);
}

int main(void) {
    const Sample samples[] = {
        {"base64", false, LIST("iVBORw0KGgo", "AAAANSUhEUg", "+/9j/4AAQ")},
        {"source code", false,
         LIST("return ", "count", " = ", "read(fd, buffer)", ";\\n    ", "\\\"name\\\"", "if (",
              ") {\\n\\t", "the next item ")},
        {"JSON in a string", false,
         LIST("{\\\"id\\\": ", "1234, ", "\\\"name\\\": ", "\\\"a\\\\nb\\\"", "},\\n  ")},
        {"Chinese", false, LIST("读取", "文件的内容", "，", "。\\n", " API ", "😀")},
        {"Chinese as \\u", false, LIST("\\u8bfb\\u53d6", "\\u6587", "\\u3002\\n", " API ")},
        {"rows of 3 members", true,
         LIST("{\"id\":17,\"name\":\"first row\",\"open\":true},",
              "{\"id\":123456,\"name\":\"a row with a longer name\",\"open\":false},")},
        {"rows of 12 members", true,
         LIST("{\"id\":1,\"name\":\"a\",\"path\":\"src/a.c\",\"size\":1024,\"mode\":\"0644\","
              "\"user\":\"ci\",\"group\":\"ci\",\"links\":1,\"type\":\"file\",\"hidden\":false,"
              "\"created\":\"2026-01-15T10:00:00Z\",\"changed\":null},")},
        {"numbers", true, LIST("0.0123456,", "-0.98765432,", "17,", "1.5e-7,")},
    };
    printf("%-20s %9s %8s %7s %8s\n", "best of 40", "nodes", "scan ms", "GB/s", "copy ms");
    for (size_t i = 0; i < COUNT(samples); i++)
        measure(&samples[i]);
    return 0;
}
