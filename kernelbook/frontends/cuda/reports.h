// `printf` and `assert`, as records in the launch's mailbox, which `_reports.py` reads.
// The backend provides `end_thread`.
namespace __kb {
struct Launch { unsigned* mailbox; unsigned ticket, rank, is_cooperative; };
}
extern "C" {
__device__ __kb::Launch __kb_launch;
__global__ void __kb_begin(unsigned* mailbox, unsigned ticket, unsigned rank, unsigned together) {
    __kb_launch = {mailbox, ticket, rank, together};
}
}

namespace __kb {
typedef unsigned long long Bits;
enum { MOST_VALUES = 32 };

__device__ inline void sign(unsigned* record, unsigned site) {
    unsigned rank = __kb_launch.rank;
    record[TICKET] = __kb_launch.ticket;
    record[SITE] = site;
    record[THREAD + rank - 1] = blockIdx.x * blockDim.x + threadIdx.x;
    if (rank > 1) record[THREAD + rank - 2] = blockIdx.y * blockDim.y + threadIdx.y;
    if (rank > 2) record[THREAD] = blockIdx.z * blockDim.z + threadIdx.z;
}

__device__ inline char* append(char* to, char* end, const char* text, int most) {
    for (text = text ? text : "(null)"; to < end && most-- && *text;) *to++ = *text++;
    if (to < end) *to++ = 0;
    return to;
}

// The count, the values, the format, and the string of each `%s`, as far as there is room.
__device__ __noinline__ inline void print(const char* format, const Bits* values, int count) {
    unsigned line = atomicAdd(__kb_launch.mailbox + PRINTED, 1u);
    if (line >= MOST_LINES) return;
    unsigned* record = __kb_launch.mailbox + HEADER_WORDS + line * RECORD_WORDS;
    sign(record, 0);
    unsigned* word = record + VALUES;
    *word++ = count;
    for (int n = 0; n < count; n++) *word++ = (unsigned)values[n], *word++ = values[n] >> 32;
    char* end = (char*)(record + RECORD_WORDS);
    char* to = append((char*)word, end, format, -1);
    int n = 0;
    for (const char* c = format; c && *c && n < count; c++) {
        if (*c != '%') continue;
        int precision = -1;
        for (c++; *c && n < count; c++) {
            if (*c == '.') precision = 0;
            else if (*c == '*') precision = precision < 0 ? -1 : (int)values[n], n++;
            else if (*c >= '0' && *c <= '9') precision += precision < 0 ? 0 : 9 * precision + *c - '0';
            else if (*c != '-' && *c != '+' && *c != ' ' && *c != '#' && *c != 'l' && *c != 'h' &&
                     *c != 'z' && *c != 'j' && *c != 't' && *c != 'L') break;
        }
        if (!*c || n == count) break;
        if (*c == 's') to = append(to, end, (const char*)values[n], precision);
        n += *c != '%';
    }
}

template <class T> __device__ Bits bits(T* value) { return (Bits)value; }
template <class T> __device__ Bits bits(T value) {
    if constexpr (__is_class(T)) return __double_as_longlong((float)value);  // Such as `__half`.
    else return (Bits)value;
}
__device__ inline Bits bits(float value) { return __double_as_longlong(value); }
__device__ inline Bits bits(double value) { return __double_as_longlong(value); }

__device__ __noinline__ inline void fail(unsigned line) {
    unsigned* mailbox = __kb_launch.mailbox;
    if (!atomicExch(mailbox + FAULTED, 1u)) sign(mailbox + FAULT, 1 + line);
    *(volatile unsigned*)(mailbox + ABANDONED) = __kb_launch.ticket;
    if (!__kb_launch.is_cooperative) end_thread();  // Or the grid would wait for it for ever.
}

__device__ constexpr bool is_same_file(const char* a, const char* b) {
    return *a == *b && (!*a || is_same_file(a + 1, b + 1));
}
template <bool IS_IN_THE_TEXT> __device__ void fail_at(unsigned line) { fail(IS_IN_THE_TEXT * line); }
}

template <class... T> __device__ int __kb_printf(const char* format, T... values) {
    static_assert(sizeof...(T) <= __kb::MOST_VALUES, "printf takes at most 32 values");
    const __kb::Bits all[] = {__kb::bits(values)..., 0};
    __kb::print(format, all, sizeof...(T));
    return sizeof...(T);
}
namespace std { using ::__kb_printf; }
#define printf __kb_printf

#undef assert
#ifdef NDEBUG
#define assert(...) ((void)0)
#else
#define assert(...) \
    ((__VA_ARGS__) ? (void)0 : __kb::fail_at<__kb::is_same_file(__FILE__, __KB_FILE)>(__LINE__))
#endif
