/* Submissions finish at once. Only completion markers are written: nothing is decoded, scaled or inferred. */
#include "mock.h"

#define ADDR48(a) ((a) & ((1ull << 48) - 1))

struct job { struct bo **bos; uint32_t count; };

/* CPU pointer to `len` bytes at a GPU address, or NULL if the job has no such memory. */
static uint32_t *resolve(const struct job *job, uint64_t addr, uint64_t len)
{
    addr = ADDR48(addr) & ~3ull;
    for (uint32_t i = 0; i < job->count; i++) {
        struct bo *bo = job->bos[i];
        if (addr >= bo->addr && addr + len <= bo->addr + bo->size)
            return (uint32_t *)(bo_cpu(bo) + (addr - bo->addr));
    }
    return NULL;
}

static void store(const struct job *job, uint64_t addr, const void *data, size_t len)
{
    void *to = resolve(job, addr, len);
    if (to) memcpy(to, data, len);
}

static uint64_t qword(const uint32_t *p) { return p[0] | (uint64_t)p[1] << 32; }

uint64_t ticks(void) /* the 19.2 MHz command-streamer clock */
{
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return t.tv_sec * 19200000ull + t.tv_nsec * 192ull / 10000;
}

/* Length in dwords of a Gen12 command, from its header. */
static uint32_t command_length(uint32_t h)
{
    if (h >> 29 == 0) { /* MI_* */
        uint32_t op = h >> 23;
        return op < 0x10 ? 1 : (h & (op == 0x20 ? 0x3ff : op == 0x26 ? 0x3f : 0xff)) + 2;
    }
    if (h >> 29 == 3) {
        uint32_t pipeline = h >> 27 & 3;
        if (pipeline == 1) return 1;                                    /* PIPELINE_SELECT, MFX_WAIT */
        if (pipeline == 2 && h >> 16 != 0x7105) return (h & 0xfff) + 2; /* media, but not GPGPU_WALKER */
    }
    return (h & 0xff) + 2;
}

/* Post-sync operation of PIPE_CONTROL and MI_FLUSH_DW: 1 = write value, 3 = write timestamp. */
static void post_sync(const struct job *job, uint32_t op, uint64_t addr, const uint32_t *value, size_t len)
{
    uint64_t now = ticks();
    if (op == 1) store(job, addr, value, len);
    if (op == 3) store(job, addr, &now, sizeof now);
}

/* Walks a batch, doing only the memory writes that drivers poll for completion. */
static void run_batch(const struct job *job, uint64_t pc)
{
    uint64_t returns[4];
    size_t depth = 0;
    for (int budget = 1 << 20; budget; budget--) {
        const uint32_t *c = resolve(job, pc, 4);
        uint32_t n = c ? command_length(c[0]) : 0;
        if (!c || !resolve(job, pc, 4 * n)) break;
        pc += 4 * n;
        if (c[0] >> 16 == 0x7a00 && n == 6) /* PIPE_CONTROL */
            post_sync(job, c[1] >> 14 & 3, qword(c + 2), c + 4, 8);
        switch (c[0] >> 23) {
        case 0x0a: /* MI_BATCH_BUFFER_END */
            if (!depth) return;
            pc = returns[--depth];
            break;
        case 0x31: /* MI_BATCH_BUFFER_START: a call if bit 22 is set, else a jump */
            if (c[0] & 1 << 22 && depth < COUNT(returns)) returns[depth++] = pc;
            pc = qword(c + 1);
            break;
        case 0x20: /* MI_STORE_DATA_IMM */
            if (n > 3) store(job, qword(c + 1), c + 3, c[0] & 1 << 21 && n > 4 ? 8 : 4);
            break;
        case 0x26: /* MI_FLUSH_DW */
            if (n > 3) post_sync(job, c[0] >> 14 & 3, qword(c + 1) & ~7ull, c + 3, n > 4 ? 8 : 4);
            break;
        }
    }
    LOG(1, "batch lost at %#lx", pc);
}

int execbuffer(struct file *f, struct drm_i915_gem_execbuffer2 *eb)
{
    struct drm_i915_gem_exec_object2 *objs = PTR(eb->buffers_ptr);
    const char *wedge = getenv("MOCK_I915_WEDGE");
    if (wedge && !REAL(access)(wedge, F_OK)) return -EIO; /* as from a wedged GPU */
    if (!eb->buffer_count || eb->buffer_count > 65536) return -EINVAL;
    if (eb->flags & I915_EXEC_FENCE_OUT) return -EINVAL; /* no sync files here */
    struct bo *bos[eb->buffer_count];
    struct job job = {bos, eb->buffer_count};

    for (uint32_t i = 0; i < job.count; i++) { /* give each object a GPU address */
        if (!(bos[i] = bo_get(f, objs[i].handle))) return -ENOENT;
        if (objs[i].flags & EXEC_OBJECT_PINNED) {
            bos[i]->addr = ADDR48(objs[i].offset);
            continue;
        }
        if (!bos[i]->addr) bos[i]->addr = f->next_addr, f->next_addr += bos[i]->size;
        objs[i].offset = bos[i]->addr;
    }
    for (uint32_t i = 0; i < job.count; i++) { /* apply relocations */
        struct drm_i915_gem_relocation_entry *r = PTR(objs[i].relocs_ptr);
        for (uint32_t k = 0; k < objs[i].relocation_count; k++, r++) {
            struct bo *target = !(eb->flags & I915_EXEC_HANDLE_LUT) ? bo_get(f, r->target_handle)
                                : r->target_handle < job.count      ? bos[r->target_handle] : NULL;
            if (!target) return -ENOENT;
            if (r->offset + 8 > bos[i]->size) return -EINVAL;
            uint64_t value = target->addr + (int32_t)r->delta;
            memcpy(bo_cpu(bos[i]) + r->offset, &value, sizeof value);
            r->presumed_offset = target->addr;
        }
    }
    trace("submit", bos, job.count);
    struct bo *batch = bos[eb->flags & I915_EXEC_BATCH_FIRST ? 0 : job.count - 1];
    run_batch(&job, batch->addr + eb->batch_start_offset);
    return 0;
}
