/* Scores candidates with an export's `rank` signature, through TensorFlow's C library alone.
 *
 *     cc rank.c -I$TF/include -L$TF/lib -Wl,-rpath,$TF/lib -o rank \
 *         -ltensorflow -ltensorflow_framework
 *     ./rank runs/din/export/1 USER HISTORY CANDIDATES
 *
 * HISTORY and CANDIDATES are ids joined by commas. It prints each candidate with its score.
 */

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <tensorflow/c/c_api.h>
#include <tensorflow/c/tf_tstring.h>

static TF_Status *status;

static void fail(const char *doing, const char *problem) {
  fprintf(stderr, "Cannot %s: %s\n", doing, problem);
  exit(1);
}

static void check(const char *doing) {
  if (TF_GetCode(status) != TF_OK) fail(doing, TF_Message(status));
}

/* The C library hands signatures over as a serialised protobuf, and has no call that reads one.
 * These are the fields of meta_graph.proto that lead to a tensor's name and to its default. */

enum { SIGNATURES = 5, INPUTS = 1, OUTPUTS = 2, DEFAULTS = 4, NAME = 1, KEY = 1, VALUE = 2 };

typedef struct {
  const char *data;
  size_t size;
} Bytes;

static uint64_t take_varint(Bytes *from) {
  uint64_t value = 0;
  for (int shift = 0; from->size; shift += 7) {
    uint8_t byte = *from->data++;
    from->size--;
    value |= (uint64_t)(byte & 127) << shift;
    if (byte < 128) break;
  }
  return value;
}

/* Moves past the next field of this number. These messages hold only varints and bytes. */
static bool take_field(Bytes *message, uint64_t number, Bytes *field) {
  while (message->size) {
    uint64_t tag = take_varint(message), size = take_varint(message);
    if ((tag & 7) != 2) continue;
    *field = (Bytes){message->data, size};
    *message = (Bytes){message->data + size, message->size - size};
    if (tag >> 3 == number) return true;
  }
  return false;
}

static Bytes field_of(Bytes message, int number) {
  Bytes field;
  return take_field(&message, number, &field) ? field : (Bytes){"", 0};
}

static Bytes text(const char *string) { return (Bytes){string, strlen(string)}; }

static bool equal(Bytes a, Bytes b) { return a.size == b.size && !memcmp(a.data, b.data, a.size); }

static Bytes look_up(Bytes message, int map, Bytes key) {
  for (Bytes entry; take_field(&message, map, &entry);)
    if (equal(field_of(entry, KEY), key)) return field_of(entry, VALUE);
  fprintf(stderr, "The export has nothing called %.*s.\n", (int)key.size, key.data);
  exit(1);
}

/* A TensorInfo names a tensor of the graph as "operation:index". */
static TF_Output tensor_in(TF_Graph *graph, Bytes info) {
  Bytes name = field_of(info, NAME);
  char *operation = strndup(name.data, name.size), *colon = strrchr(operation, ':');
  *colon = '\0';
  TF_Output tensor = {TF_GraphOperationByName(graph, operation), atoi(colon + 1)};
  free(operation);
  return tensor;
}

/* A request of one row. */

static int count_ids(const char *list) {
  int count = *list != '\0';
  for (; *list; list++) count += *list == ',';
  return count;
}

static void free_strings(void *data, size_t size, void *unused) {
  (void)unused;
  for (size_t n = 0; n < size / sizeof(TF_TString); n++) TF_StringDealloc((TF_TString *)data + n);
  free(data);
}

/* [1, N] with two axes, or [1] with one. An empty list is one empty id, and its count is 0. */
static TF_Tensor *id_tensor(const char *list, int axes) {
  int64_t shape[] = {1, axes == 2 && *list ? count_ids(list) : 1};
  size_t size = shape[1] * sizeof(TF_TString);
  TF_TString *ids = aligned_alloc(64, (size + 63) / 64 * 64); /* Else TensorFlow would copy it. */
  for (int n = 0; n < shape[1]; n++) {
    size_t length = strcspn(list, axes == 2 ? "," : "");
    TF_StringInit(ids + n);
    TF_StringCopy(ids + n, list, length);
    list += length + 1;
  }
  return TF_NewTensor(TF_STRING, shape, axes, ids, size, free_strings, NULL);
}

static TF_Tensor *count_tensor(int32_t count) {
  TF_Tensor *tensor = TF_AllocateTensor(TF_INT32, (int64_t[]){1}, 1, sizeof count);
  *(int32_t *)TF_TensorData(tensor) = count;
  return tensor;
}

/* A server fills in the inputs that a request leaves out. Here that is up to us. */
static TF_Tensor *default_tensor(Bytes signature, Bytes input) {
  Bytes proto = look_up(signature, DEFAULTS, input);
  TF_Tensor *tensor = count_tensor(0); /* It takes on the default's type and shape. */
  TF_TensorFromProto(&(TF_Buffer){proto.data, proto.size, NULL}, tensor, status);
  check("read a default");
  return tensor;
}

int main(int argc, char **argv) {
  if (argc != 5) {
    fprintf(stderr, "Usage: %s EXPORT USER HISTORY CANDIDATES\n", argv[0]);
    return 2;
  }
  const char *user = argv[2], *history = argv[3], *candidates = argv[4];

  status = TF_NewStatus();
  TF_Graph *graph = TF_NewGraph();
  TF_Buffer *meta_graph = TF_NewBuffer();
  TF_SessionOptions *options = TF_NewSessionOptions();
  TF_Session *session = TF_LoadSessionFromSavedModel(
      options, NULL, argv[1], (const char *[]){"serve"}, 1, graph, meta_graph, status);
  if (TF_GetCode(status) != TF_OK) fprintf(stderr, "This is TensorFlow %s.\n", TF_Version());
  check("load the export");
  Bytes rank = look_up((Bytes){meta_graph->data, meta_graph->length}, SIGNATURES, text("rank"));

  int count = 0;
  for (Bytes rest = rank, entry; take_field(&rest, INPUTS, &entry);) count++;
  TF_Output inputs[count];
  TF_Tensor *values[count];
  Bytes rest = rank, entry;
  for (int n = 0; take_field(&rest, INPUTS, &entry); n++) {
    Bytes name = field_of(entry, KEY);
    inputs[n] = tensor_in(graph, field_of(entry, VALUE));
    values[n] = equal(name, text("user"))              ? id_tensor(user, 1)
                : equal(name, text("history"))         ? id_tensor(history, 2)
                : equal(name, text("history_length"))  ? count_tensor(count_ids(history))
                : equal(name, text("candidates"))      ? id_tensor(candidates, 2)
                : equal(name, text("candidate_count")) ? count_tensor(count_ids(candidates))
                                                       : default_tensor(rank, name);
  }

  TF_Output output = tensor_in(graph, look_up(rank, OUTPUTS, text("scores")));
  TF_Tensor *scores;
  TF_SessionRun(session, NULL, inputs, values, count, &output, &scores, 1, NULL, 0, NULL, status);
  check("score");
  for (int n = 0, total = count_ids(candidates); n < total; n++) {
    int length = strcspn(candidates, ",");
    printf("%.*s\t%.9g\n", length, candidates, ((float *)TF_TensorData(scores))[n]);
    candidates += length + 1;
  }

  TF_DeleteTensor(scores);
  for (int n = 0; n < count; n++) TF_DeleteTensor(values[n]);
  TF_CloseSession(session, status);
  TF_DeleteSession(session, status);
  TF_DeleteSessionOptions(options);
  TF_DeleteBuffer(meta_graph);
  TF_DeleteGraph(graph);
  TF_DeleteStatus(status);
  return 0;
}
