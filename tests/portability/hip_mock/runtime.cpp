// Stands in for libamdhip64 and one GPU. A module is the path of a library that `retarget.py` made.
// Work runs later on one thread, which favours the newest stream, so that a missing wait shows.
// Device memory is closed to calls that misplace it.
#include <dlfcn.h>
#include <ucontext.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cmath>
#include <condition_variable>
#include <csetjmp>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <thread>
#include <utility>
#include <vector>

enum { INVALID = 1, NO_MEMORY = 2, BAD_GRID = 9, NO_DEVICE = 100, NOT_FOUND = 500, NOT_READY = 600 };
enum Kind { NONE, DEVICE, PINNED, MANAGED };
const size_t MEMORY = size_t(1) << 30, STACK = 96 << 10;

struct Kernel { void (*call)(char**); int32_t most_threads, needs_turns, count, sizes[]; };
struct Thread {
    ucontext_t context;
    uint32_t id[3], group[3], lane, site;
    enum { READY, IN_WAVE, AT_BARRIER, DONE } state;
    uint64_t given, peers[64], active;
};

// `at` stays 0 until the point is reached.
using Point = std::shared_ptr<std::atomic<double>>;
struct Event { Point at; unsigned flags; };
struct Job { std::function<void()> work; Point after; };
using Graph = std::vector<Job>;
struct Stream { std::deque<Job> jobs; Graph* captured; };

static std::mutex& guard = *new std::mutex;
static std::condition_variable& changed = *new std::condition_variable;
static auto& streams = *new std::deque<Stream>;
static auto& blocks = *new std::map<char*, std::pair<size_t, Kind>>;
static std::atomic<int> fault;
static thread_local bool entered;

static std::string architecture() { return getenv("KERNELBOOK_MOCK_GPU"); }
static unsigned wave() { return architecture().compare(0, 4, "gfx9") ? 32 : 64; }

static Stream* next_stream() {
    for (auto each = streams.rbegin(); each != streams.rend(); each++)
        if (!each->jobs.empty() && (!each->jobs[0].after || *each->jobs[0].after)) return &*each;
    return nullptr;
}

static int later(Stream* stream, std::function<void()> work, Point after = nullptr) {
    static std::once_flag once;
    std::call_once(once, [] {
        std::thread([] {
            for (std::unique_lock lock(guard);; changed.notify_all()) {
                changed.wait(lock, next_stream);
                auto& jobs = next_stream()->jobs;
                auto work = jobs[0].work;
                lock.unlock(), work(), lock.lock();
                jobs.pop_front();
            }
        }).detach();
    });
    std::lock_guard lock(guard);
    static Stream* null_stream = &streams.emplace_front();
    if (!stream) stream = null_stream;
    if (stream->captured) stream->captured->push_back({work, after});
    else stream->jobs.push_back({work, after}), changed.notify_all();
    return fault;
}

static int drain(Stream* only = nullptr) {
    std::unique_lock lock(guard);
    auto is_over = [=](Stream& each) { return each.jobs.empty() || (only && only != &each); };
    changed.wait(lock, [&] { return std::all_of(streams.begin(), streams.end(), is_over); });
    return fault;
}

static Kind kind_of(const void* at, size_t size) {
    std::lock_guard lock(guard);
    auto block = blocks.upper_bound((char*)at);
    if (block == blocks.begin()) return NONE;
    --block;
    return (char*)at + size <= block->first + block->second.first ? block->second.second : NONE;
}

static size_t used() {
    size_t total = 0;
    for (auto& [_, block] : blocks) total += block.second == DEVICE ? block.first : 0;
    return total;
}

static int allocate(void** to, size_t size, Kind kind) {
    std::lock_guard lock(guard);
    if (!entered || !size) return INVALID;
    if (size > MEMORY - used()) return NO_MEMORY;
    *to = memset(aligned_alloc(256, (size + 255) / 256 * 256), 0xA5, size);
    blocks[(char*)*to] = {size, kind};
    return fault;
}

static int release(void* at, bool is_pinned) {
    Kind kind = kind_of(at, 1);
    drain();
    std::lock_guard lock(guard);
    if (!kind || (kind == PINNED) != is_pinned) abort();  // Nobody looks at this call's status.
    blocks.erase((char*)at), free(at);
    return 0;
}

static int copy(void* to, void* from, size_t size, void* on_device, void* on_host, Stream* stream) {
    if (!kind_of(on_device, size) || kind_of(on_host, size) == DEVICE) return INVALID;
    later(stream, [=] { memcpy(to, from, size); });
    return kind_of(on_host, size) ? fault.load() : drain(stream);
}

// The launch that is running.
static Thread* self;
static ucontext_t scheduler;
static jmp_buf way_out;
static Kernel* kernel;
static char** arguments;
static struct { uint32_t groups[3]; uint16_t group[3]; char unused[70]; void* grid_barrier; } implicit;

static void wait_as(decltype(Thread::state) state) {
    self->state = state;
    if (kernel->needs_turns) swapcontext(&self->context, &scheduler);
    else if (state == Thread::DONE) _longjmp(way_out, 1);
}

static void run_thread() { kernel->call(arguments), wait_as(Thread::DONE); }

// As on the hardware, the lanes that are furthest behind go on first.
static bool release_lanes(Thread* first, Thread* end) {
    uint32_t site = ~0u;
    for (Thread* t = first; t < end; t++) {
        if (t->state == Thread::READY) return true;
        if (t->state == Thread::IN_WAVE) site = std::min(site, t->site);
    }
    uint64_t active = 0, given[64] = {};
    for (Thread* t = first; t < end; t++)
        if (t->state == Thread::IN_WAVE && t->site == site) active |= 1ull << t->lane, given[t->lane] = t->given;
    for (Thread* t = first; t < end; t++)
        if (active >> t->lane & 1) t->active = active, t->state = Thread::READY, memcpy(t->peers, given, sizeof given);
    return active;
}

static void take_turns(std::vector<Thread>& threads, size_t size) {
    size_t lanes = wave();
    for (bool any = true; any;) {
        any = false;
        for (Thread& t : threads)
            if (t.state == Thread::READY) any = true, self = &t, swapcontext(&scheduler, &t.context);
        for (Thread* group = threads.data(); group < threads.data() + threads.size(); group += size) {
            bool moves = false;
            for (size_t n = 0; n < size; n += lanes) moves |= release_lanes(group + n, group + std::min(size, n + lanes));
            for (Thread* t = group; t < group + size && !moves; t++)
                if (t->state == Thread::AT_BARRIER) t->state = Thread::READY;
        }
    }
}

static void run_grid(std::vector<uint32_t> shape, bool together) {
    size_t groups = size_t(shape[0]) * shape[1] * shape[2], size = shape[3] * shape[4] * shape[5];
    size_t step = together ? groups : 1, lanes = wave();
    uint32_t grid_barrier[12] = {};
    grid_barrier[10] = groups;
    implicit.grid_barrier = together ? grid_barrier : nullptr;
    for (int n = 0; n < 3; n++) implicit.groups[n] = shape[n], implicit.group[n] = shape[3 + n];
    std::vector<Thread> threads(step * size);
    char* stacks = (char*)malloc(threads.size() * STACK);
    for (size_t first = 0; first < groups; first += step) {
        for (size_t n = 0; n < threads.size(); n++) {
            size_t id = n % size, group = first + n / size;
            self = &threads[n], self->lane = id % lanes, self->state = Thread::READY;
            for (int axis = 0; axis < 3; id /= shape[3 + axis], group /= shape[axis], axis++)
                self->id[axis] = id % shape[3 + axis], self->group[axis] = group % shape[axis];
            if (kernel->needs_turns) {
                getcontext(&self->context);
                self->context.uc_stack = {stacks + n * STACK, 0, STACK};
                makecontext(&self->context, run_thread, 0);
            } else if (!_setjmp(way_out)) {
                run_thread();
            }
        }
        if (kernel->needs_turns) take_turns(threads, size);
    }
    free(stacks);
}

static int launch(Kernel* f, std::vector<uint32_t> shape, unsigned shared, Stream* stream, char** given, bool together) {
    if (!entered || !stream || (together && stream->captured) || shared > 65536 || (f->count && !given)) return INVALID;
    if (std::count(shape.begin(), shape.end(), 0) || shape[1] > 65536 || shape[2] > 65536) return INVALID;
    if (uint64_t(shape[0]) * shape[3] > UINT32_MAX) return BAD_GRID;
    if (shape[3] * shape[4] * shape[5] > uint32_t(f->most_threads)) return 719;
    std::vector<std::string> values;
    for (int n = 0; n < f->count; n++) values.emplace_back(given[n], f->sizes[n]);
    return later(stream, [=] {
        std::vector<char*> copies;
        for (auto& value : values) copies.push_back((char*)memcpy(aligned_alloc(64, 4096), value.data(), value.size()));
        kernel = f, arguments = copies.data();
        if (!fault) run_grid(shape, together);
        for (char* each : copies) free(each);
    });
}

static double now() { return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count(); }

extern "C" {
const char* hipGetErrorName(int status) {
    return status == NO_DEVICE ? "hipErrorNoDevice" : status == 719 ? "hipErrorLaunchFailure" : "hipErrorOther";
}
int hipGetDeviceCount(int* count) { return (*count = !architecture().empty()) ? 0 : NO_DEVICE; }
int hipGetDevicePropertiesR0600(char* properties, int) {
    memset(properties, 0, 1472);
    strcpy(properties, "Mock GPU"), strcpy(properties + 1160, (architecture() + ":xnack-").c_str());
    return 0;
}
int hipDeviceGetAttribute(int* value, int key, int) {
    std::map<int, int> known{{16, 0}, {63, 4}, {74, 65536}, {87, wave()}};
    return known.count(key) ? *value = known[key], 0 : INVALID;
}
int hipDeviceTotalMem(size_t* bytes, int) { return *bytes = MEMORY, 0; }
int hipSetDevice(int device) { return entered = true, device ? INVALID : 0; }
int hipDeviceSynchronize() { return drain(); }
int hipStreamCreateWithFlags(Stream** stream, unsigned) { std::lock_guard lock(guard); return *stream = &streams.emplace_back(), 0; }
int hipStreamQuery(Stream* stream) { std::lock_guard lock(guard); return stream->jobs.empty() ? fault.load() : NOT_READY; }
int hipStreamSynchronize(Stream* stream) { return drain(stream); }
int hipStreamWaitEvent(Stream* stream, Event* event, unsigned) { return later(stream, [] {}, event->at); }
int hipEventCreateWithFlags(Event** event, unsigned flags) { return *event = new Event{nullptr, flags}, 0; }
int hipEventRecord(Event* event, Stream* stream) {
    Point at = event->at = std::make_shared<std::atomic<double>>(0);
    return later(stream, [=] { *at = now(); });
}
int hipEventQuery(Event* event) { return !event->at || *event->at ? fault.load() : NOT_READY; }
int hipEventSynchronize(Event* event) {
    std::unique_lock lock(guard);
    return changed.wait(lock, [=] { return hipEventQuery(event) != NOT_READY; }), fault;
}
int hipEventElapsedTime(float* milliseconds, Event* start, Event* end) {
    if ((start->flags | end->flags) & 2 || !start->at || !end->at) return INVALID;
    return *milliseconds = 1e3 * (*end->at - *start->at), *start->at && *end->at ? 0 : NOT_READY;
}
int hipEventDestroy(Event* event) { return delete event, 0; }
int hipStreamBeginCapture(Stream* stream, int mode) { return mode == 2 ? stream->captured = new Graph, 0 : INVALID; }
int hipStreamEndCapture(Stream* stream, Graph** graph) { return (*graph = std::exchange(stream->captured, nullptr)) ? 0 : INVALID; }
int hipGraphInstantiate(Graph** executable, Graph* graph, void*, char*, size_t) { return *executable = new Graph(*graph), 0; }
int hipGraphDestroy(Graph* graph) { return delete graph, 0; }
int hipGraphLaunch(Graph* graph, Stream* stream) { return later(stream, [=] { for (Job& job : *graph) job.work(); }); }
int hipGraphExecDestroy(Graph* graph) { return delete graph, 0; }
int hipMalloc(void** to, size_t size) { return allocate(to, size, DEVICE); }
int hipHostMalloc(void** to, size_t size, unsigned) { return allocate(to, size, PINNED); }
int hipMallocManaged(void** to, size_t size, unsigned flags) { return flags == 1 ? allocate(to, size, MANAGED) : INVALID; }
int hipFree(void* at) { return release(at, false); }
int hipHostFree(void* at) { return release(at, true); }
int hipMemGetInfo(size_t* free, size_t* total) { std::lock_guard lock(guard); return *free = MEMORY - used(), *total = MEMORY, 0; }
int hipMemsetD8Async(void* to, unsigned char value, size_t size, Stream* stream) {
    return kind_of(to, size) ? later(stream, [=] { memset(to, value, size); }) : INVALID;
}
int hipMemcpyHtoDAsync(void* to, void* from, size_t size, Stream* stream) { return copy(to, from, size, to, from, stream); }
int hipMemcpyDtoHAsync(void* to, void* from, size_t size, Stream* stream) { return copy(to, from, size, from, to, stream); }
int hipMemcpyDtoDAsync(void* to, void* from, size_t size, Stream* stream) {
    return kind_of(to, size) && kind_of(from, size) ? later(stream, [=] { memcpy(to, from, size); }) : INVALID;
}
int hipModuleLoadData(void** module, const char* path) { return (*module = dlopen(path, RTLD_NOW)) ? 0 : INVALID; }
int hipModuleUnload(void* module) { return drain(), dlclose(module); }
int hipModuleGetFunction(void** function, void* module, const char* name) {
    return (*function = dlsym(module, (name + std::string(".kd")).c_str())) ? 0 : NOT_FOUND;
}
int hipModuleGetGlobal(void** at, size_t* size, void* module, const char* name) {
    std::lock_guard lock(guard);
    if (!(*at = dlsym(module, name))) return NOT_FOUND;
    return blocks[(char*)*at] = {*size = 16, MANAGED}, 0;
}
int hipFuncGetAttribute(int* value, int key, Kernel* f) { return *value = key ? 0 : f->most_threads, key > 1; }
int hipModuleOccupancyMaxActiveBlocksPerMultiprocessor(int* count, Kernel*, int threads, size_t) { return *count = 1024 / threads, 0; }
#define SHAPE unsigned x, unsigned y, unsigned z, unsigned width, unsigned height, unsigned depth
int hipModuleLaunchKernel(Kernel* f, SHAPE, unsigned shared, Stream* stream, char** given, void** extra) {
    return extra ? INVALID : launch(f, {x, y, z, width, height, depth}, shared, stream, given, false);
}
int hipModuleLaunchCooperativeKernel(Kernel* f, SHAPE, unsigned shared, Stream* stream, char** given) {
    return launch(f, {x, y, z, width, height, depth}, shared, stream, given, true);
}

// The GPU's instructions, by the names of LLVM's intrinsics.
#define AXIS(name, n) \
    uint32_t gpu_workitem_id_##name() { return self->id[n]; } \
    uint32_t gpu_workgroup_id_##name() { return self->group[n]; }
AXIS(x, 0) AXIS(y, 1) AXIS(z, 2)
void* gpu_implicitarg_ptr() { return &implicit; }
void gpu_s_barrier() { wait_as(Thread::AT_BARRIER); }
void gpu_s_sleep(int) { wait_as(Thread::READY); }
void gpu_endpgm() { wait_as(Thread::DONE); }
void gpu_trap() { fault = 719, wait_as(Thread::DONE); }
void gpu_site(uint32_t site) { self->site = site; }
void gpu_wave_barrier() { wait_as(Thread::IN_WAVE); }
uint32_t gpu_mbcnt_lo(uint32_t mask, uint32_t sum) { return sum + __builtin_popcount(mask & ((1ull << self->lane) - 1)); }
uint32_t gpu_mbcnt_hi(uint32_t mask, uint32_t sum) { return sum + __builtin_popcount(mask & ((1ull << self->lane) - 1) >> 32); }
uint32_t gpu_ds_bpermute(uint32_t address, uint32_t value) {
    self->given = value, wait_as(Thread::IN_WAVE);
    return self->peers[address / 4 % wave()];
}
uint64_t gpu_ballot_i64(uint8_t vote) {
    self->given = vote & 1, wait_as(Thread::IN_WAVE);
    uint64_t votes = 0;
    for (int lane = 0; lane < 64; lane++) votes |= self->peers[lane] << lane;
    return votes;
}
uint32_t gpu_ballot_i32(uint8_t vote) { return gpu_ballot_i64(vote); }
uint64_t gpu_exec_i64() { return gpu_ballot_i64(1); }
uint32_t gpu_exec_i32() { return gpu_ballot_i64(1); }
void gpu_ds_gws_barrier() { abort(); }  // Only older GPUs use that.
void* gpu_dispatch_ptr() { abort(); }  // Only code objects before version 5 look there.
double gpu_trig_preop_f64(double, int) { return gpu_trap(), 0; }  // For f64 angles over 2^30.
#define REALS(T, bits) \
    T gpu_rcp_f##bits(T x) { return 1 / x; } \
    T gpu_rsq_f##bits(T x) { return 1 / std::sqrt(x); } \
    T gpu_sqrt_f##bits(T x) { return std::sqrt(x); } \
    T gpu_log_f##bits(T x) { return std::log2(x); } \
    T gpu_exp2_f##bits(T x) { return std::exp2(x); } \
    T gpu_frexp_mant_f##bits(T x) { int n; return std::frexp(x, &n); } \
    int gpu_frexp_exp_i32_f##bits(T x) { int n; return std::frexp(x, &n), std::isfinite(x) ? n : 0; } \
    T gpu_fract_f##bits(T x) { return std::min(x - std::floor(x), std::nextafter(T(1), T(0))); }
REALS(float, 32) REALS(double, 64)
}
