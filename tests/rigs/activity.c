/* What a card really does with its busy time: GPM's counters, and the three ways to ask for PCIe traffic. */

#define GPM_REFRESH_S 0.1
#define LIVE 0x600DCAFE
enum { SM = 2, TENSOR = 5, DRAM = 10, PCIE_SENT = 20, PCIE_RECEIVED = 21 };

/* The totals up to t, of the scripted load and of the work. The driver's own talk always crosses the link. */
static Totals counted(void *h, Card *c, double t) {
    double busy = c->busy_s + load_seconds(c, t) / 100, chatter = c->chatter_bytes_per_s * (t - c->born);
    Totals all = {busy, busy * c->memory_share, 0, chatter + busy * c->received_bytes_per_s, chatter + busy * c->sent_bytes_per_s};
    if (!works) return all;
    HOLD(w, INDEX(h), c)
    Totals work = totals_at(w, t);
    double room = 1 - load_at(c, t) / 100;
    return (Totals){all.busy_s + room * work.busy_s, all.memory_s + room * work.memory_s, 0, all.received + work.received, all.sent + work.sent};
}

/* Fields 197 and 198 have 32 bits, so a busy link wraps them several times a second. */
static u32 link_count(void *h, Card *c, int received) {
    Totals all = counted(h, c, now());
    return c->fault == FAULT_NO_COUNTS ? 0 : (u32)fmod(received ? all.received : all.sent, 4294967296.0);
}

int nvmlDeviceGetPcieThroughput(void *h, u32 received, u32 *kib_per_s) {
    ENTER(h, THROUGHPUT)
    double began = now();
    Totals a = counted(h, c, began);
    usleep(1e6 * c->glimpse_s);
    double ended = now();
    Totals b = counted(h, c, ended);
    *kib_per_s = VALUE((received ? b.received - a.received : b.sent - a.sent) / (ended - began) / 1024);
    return OK;
}

/* GPU instances are numbered from 3, and each has `compute_instances` of the slices. */
#define FIRST_INSTANCE 3
int nvmlDeviceGetGpuInstanceId(void *h, u32 *out) {
    ENTER(h, IDENTITY)
    *out = FIRST_INSTANCE + (INSTANCE(h) - 1) / c->compute_instances;
    return INSTANCE(h) ? OK : BAD_ARGUMENT;
}

typedef struct { int64_t live, layout; void *card; int part; double asked, at; Totals totals; } GpmSample;

int nvmlGpmQueryDeviceSupport(void *h, u32 out[2]) { ENTER(h, GPM_SUPPORT) out[1] = c->gpm; return out[0] == 1 ? OK : BAD_VERSION; }
int nvmlGpmSampleAlloc(GpmSample **out) {
    *out = calloc(1, sizeof **out), (*out)->live = LIVE;
    __sync_fetch_and_add(&state->gpm_buffers, 1);
    return OK;
}
int nvmlGpmSampleFree(GpmSample *s) { /* its memory is kept, so that a later use is sure to be caught */
    if (s->live != LIVE) abort();
    s->live = 0;
    __sync_fetch_and_sub(&state->gpm_buffers, 1);
    return OK;
}

/* Part 0 is the whole card. The counters are as the card last refreshed them. */
static int take_sample(void *h, int part, GpmSample *s) {
    ENTER(h, GPM_SAMPLE)
    if (s->live != LIVE) abort();
    if (!c->gpm || (c->slices && !part)) return UNSUPPORTED;
    if (part < 0 || (part && (part - 1) * c->compute_instances >= c->slices)) return NOT_FOUND;
    double at = fmax(c->since, floor(now() / GPM_REFRESH_S) * GPM_REFRESH_S);
    *s = (GpmSample){LIVE, c->layout, h, part, now(), at, counted(h, c, at)};
    return OK;
}
int nvmlGpmSampleGet(void *h, GpmSample *s) { return take_sample(h, 0, s); }
int nvmlGpmMigSampleGet(void *h, u32 id, GpmSample *s) {
    return INSTANCE(h) || id < FIRST_INSTANCE ? BAD_ARGUMENT : take_sample(h, id - FIRST_INSTANCE + 1, s);
}

/* The nth GPU instance has an nth of the card's scripted activity. */
typedef struct { u32 id, status; double value; char *names[3]; } GpmMetric;
typedef struct { u32 version, count; GpmSample *first, *second; GpmMetric metrics[]; } GpmRequest;
int nvmlGpmMetricsGet(GpmRequest *request) {
    GpmSample *a = request->first, *b = request->second;
    if (request->version != 1) return BAD_VERSION;
    if (a->live != LIVE || b->live != LIVE) abort();
    if (!a->card || a->card != b->card || a->part != b->part || b->asked - a->asked <= GPM_REFRESH_S) return BAD_ARGUMENT;
    ENTER(b->card, GPM_METRICS)
    double seconds = (b->at - a->at) * (b->part ? b->part : 1);
#define RATE(total) (a->layout == b->layout ? (b->totals.total - a->totals.total) / seconds : 0) /* new instances count anew */
    for (GpmMetric *m = request->metrics; m < request->metrics + request->count; m++) {
        m->status = OK;
        if (m->id == SM) m->value = 100 * c->sm_share * RATE(busy_s);
        else if (m->id == TENSOR) m->value = 100 * c->tensor_share * RATE(busy_s), m->status = c->errors[GPM_TENSOR];
        else if (m->id == DRAM) m->value = 100 * RATE(memory_s);
        else if (m->id == PCIE_SENT || m->id == PCIE_RECEIVED) {
            m->value = (m->id == PCIE_SENT ? RATE(sent) : RATE(received)) / (1 << 20);
            m->status = b->part ? UNSUPPORTED : c->errors[GPM_PCIE];
        } else m->status = UNSUPPORTED;
        if (m->status) m->value = 0;
        else if (c->fault == FAULT_SENTINELS) m->value = NAN;
    }
    return OK;
}
