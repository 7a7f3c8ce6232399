/* The work that processes put on cards that compute: who is there, and when they kept the card busy.
   It is a second shared file, which cuda/driver.c writes and nvml.c reads. */
#include <pthread.h>

#define TICK_S 0.005
enum { CONTEXTS = 16, TICKS = 1 << 17, CONTEXT_TICKS = 1 << 9 }; /* eleven minutes, and two seconds */

typedef struct { double busy_s, memory_s, joules, received, sent; } Totals; /* all above the scripted load's */
typedef struct {
    int64_t pid, bytes, computing; /* a pid of 0 is a vacancy */
    double done_at, memory_share, busy_s, past_busy_s[CONTEXT_TICKS];
} Context;
typedef struct {
    pthread_mutex_t mutex;
    double at;
    int64_t abandoned; /* how many processes ended with work queued, which under MPS harms the other clients */
    Totals totals;
    Context contexts[CONTEXTS];
    Totals past[TICKS];
} Work;

static Work *works; /* one a card, or NULL where cards do not compute */
static int work_file = -1;

#define EACH_CONTEXT(x, w) for (Context *x = (w)->contexts; x < (w)->contexts + CONTEXTS; x++) if (x->pid)

/* The first to map it, which is the test, finds it empty and lays it out. */
static void map_work(const char *path, int cards) {
    if (works) munmap(works, lseek(work_file, 0, SEEK_END)), close(work_file);
    works = NULL;
    if (!path || !cards || (work_file = open(path, O_RDWR | O_CLOEXEC)) < 0) return;
    int is_new = !lseek(work_file, 0, SEEK_END) && !ftruncate(work_file, cards * sizeof(Work));
    works = mmap(NULL, cards * sizeof(Work), PROT_READ | PROT_WRITE, MAP_SHARED, work_file, 0);
    pthread_mutexattr_t shared;
    pthread_mutexattr_init(&shared);
    pthread_mutexattr_setpshared(&shared, PTHREAD_PROCESS_SHARED);
    pthread_mutexattr_setrobust(&shared, PTHREAD_MUTEX_ROBUST); /* its holder may be killed */
    for (int index = 0; is_new && index < cards; index++) pthread_mutex_init(&works[index].mutex, &shared);
}

/* The kernel drops a process's file locks however it ends, so a lock on its context is its sign of life. */
static int lock(Context *x, int command) {
    struct flock range = {.l_type = F_WRLCK, .l_start = (char *)x - (char *)works, .l_len = 1};
    fcntl(work_file, command, &range);
    return range.l_type;
}

static int has_ended(Context *x) { return x->pid != getpid() && lock(x, F_GETLK) == F_UNLCK; }

static double busy_within(Work *w, Context *x, double step) {
    return x->computing ? step : fmin(fmax(x->done_at - w->at, 0), step);
}

/* Counts the time up to t. Contexts that are busy together share it. */
static void advance(Work *w, double t, double watts) {
    if (!w->at) w->at = t;
    for (int64_t tick = w->at / TICK_S + 1; w->at < t; tick++) {
        double until = fmax(w->at, fmin(tick * TICK_S, t)), step = until - w->at, longest = 0, sum = 0;
        EACH_CONTEXT(x, w) longest = fmax(longest, busy_within(w, x, step)), sum += busy_within(w, x, step);
        EACH_CONTEXT(x, w) {
            double own = sum ? longest * busy_within(w, x, step) / sum : 0;
            x->past_busy_s[tick % CONTEXT_TICKS] = x->busy_s += own;
            w->totals.memory_s += own * x->memory_share;
        }
        w->totals.busy_s += longest, w->totals.joules += longest * watts;
        w->past[tick % TICKS] = w->totals;
        w->at = until;
    }
}

/* The card's work, locked and up to date. Being busy adds `watts`. */
static Work *hold(int index, double watts) {
    Work *w = &works[index];
    if (pthread_mutex_lock(&w->mutex) == EOWNERDEAD) pthread_mutex_consistent(&w->mutex);
    int ended = 0;
    EACH_CONTEXT(x, w) if (has_ended(x)) x->computing = 0, ended |= 1 << (x - w->contexts);
    advance(w, now(), watts);
    EACH_CONTEXT(x, w) if (ended >> (x - w->contexts) & 1) w->abandoned += x->done_at > w->at, memset(x, 0, sizeof *x);
    return w;
}

static void release(Work **w) { pthread_mutex_unlock(&(*w)->mutex); }

static Totals totals_at(Work *w, double t) {
    if (t >= w->at) return w->totals;
    int64_t tick = t / TICK_S;
    Totals a = w->past[tick % TICKS], b = w->past[(tick + 1) % TICKS];
    double span = fmin((tick + 1) * TICK_S, w->at) - tick * TICK_S, part = span > 0 ? (t - tick * TICK_S) / span : 0;
    return (Totals){a.busy_s + part * (b.busy_s - a.busy_s), a.memory_s + part * (b.memory_s - a.memory_s),
                    a.joules + part * (b.joules - a.joules), a.received + part * (b.received - a.received),
                    a.sent + part * (b.sent - a.sent)};
}

/* When a sensor that refreshes so often last did. */
static double refreshed(Work *w, double every_s) { return every_s > 0 ? floor(w->at / every_s) * every_s : w->at; }

/* What such a sensor says: each total's rate over the window that ended then. */
static Totals sensed(Work *w, double every_s, double window_s) {
    double end = refreshed(w, every_s), span = fmax(window_s, TICK_S);
    Totals a = totals_at(w, end - span), b = totals_at(w, end);
    return (Totals){(b.busy_s - a.busy_s) / span, (b.memory_s - a.memory_s) / span, (b.joules - a.joules) / span};
}

static double share_of_last_second(Work *w, Context *x) {
    return fmin(1, x->busy_s - x->past_busy_s[(int64_t)((w->at - 1) / TICK_S) % CONTEXT_TICKS]);
}

static int64_t bytes_held(Work *w) {
    int64_t bytes = 0;
    EACH_CONTEXT(x, w) bytes += x->bytes;
    return bytes;
}
