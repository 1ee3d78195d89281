#include <assert.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int read_row(int *row, int n) { return row[n]; }
int read_bias(int *bias, int n) { return bias[n]; }
void pack(int *to, int *from, int n) { memcpy(to, from, n * sizeof *to); }
void unpack(int *to, int *from, int n) { memcpy(to, from, n * sizeof *to); }
int accumulate(int n) { return n + INT_MAX; }
int scale(int n) { return n * INT_MAX; }
int shift(int n) { return 1 << (n + 32); }
int divide(int n, int groups) { return n / groups; }
void check_stride(int stride) { assert(stride < 2); }
void check_groups(int groups) { assert(groups < 2); }
int visit(int n);
int descend(int n) { return visit(n + 1) + 1; }
int visit(int n) { return descend(n + 1) + 1; }

int main(int count, char **words) {
    char *bug = words[1];
    int n = atoi(words[2]), *data = calloc(n, sizeof *data), spare[999] = {0};
    if (!strcmp(bug, "row")) return read_row(data, n);
    if (!strcmp(bug, "bias")) return read_bias(data, n);
    if (!strcmp(bug, "pack")) pack(data, spare, n + 1);
    if (!strcmp(bug, "unpack")) unpack(data, spare, n + 1);
    if (!strcmp(bug, "add")) return accumulate(n);
    if (!strcmp(bug, "multiply")) return scale(n);
    if (!strcmp(bug, "shift")) return shift(n);
    if (!strcmp(bug, "divide")) return divide(n, count - 3);
    if (!strcmp(bug, "null")) return read_row(NULL, n);
    if (!strcmp(bug, "stride")) check_stride(n);
    if (!strcmp(bug, "groups")) check_groups(n);
    if (!strcmp(bug, "recursion")) return visit(n);
    if (!strcmp(bug, "width")) return fprintf(stderr, "a width of %d is too much\n", n), 3;
    if (!strcmp(bug, "height")) return fprintf(stderr, "a height of %d is too much\n", n), 3;
    free(data);
    if (!strcmp(bug, "freed")) return read_row(data, 0);
    free(data);
}
