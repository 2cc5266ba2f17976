/* The i915 ioctls, as one Tiger Lake answers them. */
#include "mock.h"

static int get_param(struct drm_i915_getparam *p)
{
    switch (p->param) {
    case I915_PARAM_CHIPSET_ID: return *p->value = PCI_ID, 0;
    case I915_PARAM_SUBSLICE_TOTAL: return *p->value = SUBSLICES, 0;
    case I915_PARAM_SUBSLICE_MASK: return *p->value = (1 << SUBSLICES) - 1, 0;
    case I915_PARAM_EU_TOTAL: return *p->value = SUBSLICES * EUS_PER_SUBSLICE, 0;
    case I915_PARAM_NUM_FENCES_AVAIL: return *p->value = 32, 0;
    case I915_PARAM_MMAP_GTT_VERSION: return *p->value = 4, 0;
    case I915_PARAM_HAS_ALIASING_PPGTT: return *p->value = I915_GEM_PPGTT_FULL, 0;
    case I915_PARAM_CS_TIMESTAMP_FREQUENCY: return *p->value = 19200000, 0;
    case I915_PARAM_HAS_SCHEDULER:
        *p->value = I915_SCHEDULER_CAP_ENABLED | I915_SCHEDULER_CAP_PRIORITY | I915_SCHEDULER_CAP_PREEMPTION;
        return 0;
    case I915_PARAM_HAS_POOLED_EU: case I915_PARAM_MIN_EU_IN_POOL:
        return *p->value = 0, 0;
    case I915_PARAM_REVISION: case I915_PARAM_SLICE_MASK: case I915_PARAM_MMAP_VERSION:
    case I915_PARAM_HUC_STATUS: case I915_PARAM_HAS_GEM: case I915_PARAM_HAS_EXECBUF2:
    case I915_PARAM_HAS_BSD: case I915_PARAM_HAS_BSD2: case I915_PARAM_HAS_BLT:
    case I915_PARAM_HAS_VEBOX: case I915_PARAM_HAS_LLC: case I915_PARAM_HAS_RELAXED_FENCING:
    case I915_PARAM_HAS_WAIT_TIMEOUT: case I915_PARAM_HAS_EXEC_SOFTPIN:
    case I915_PARAM_HAS_EXEC_ASYNC: case I915_PARAM_HAS_EXEC_CAPTURE:
        return *p->value = 1, 0;
    }
    LOG(1, "unknown GETPARAM %d", p->param);
    return -EINVAL;
}

/* The QUERY protocol: length 0 asks for the size; errors go in the length field. */
static void answer(struct drm_i915_query_item *item, const void *data, int32_t len)
{
    if (item->length >= len) memcpy(PTR(item->data_ptr), data, len);
    item->length = item->length && item->length < len ? -EINVAL : len;
}

static void query(struct drm_i915_query_item *item)
{
    uint64_t buf[128] = {0};
    if (item->query_id == DRM_I915_QUERY_TOPOLOGY_INFO) {
        struct drm_i915_query_topology_info *t = (void *)buf;
        *t = (__typeof__(*t)){.max_slices = 1, .max_subslices = SUBSLICES,
                              .max_eus_per_subslice = EUS_PER_SUBSLICE, .subslice_offset = 1,
                              .subslice_stride = 1, .eu_offset = 2, .eu_stride = 2};
        t->data[0] = 1;
        t->data[1] = (1 << SUBSLICES) - 1;
        memset(t->data + 2, 0xff, 2 * SUBSLICES);
        answer(item, t, sizeof *t + 2 + 2 * SUBSLICES);
    } else if (item->query_id == DRM_I915_QUERY_ENGINE_INFO) {
        static const struct i915_engine_class_instance engines[] = {
            {I915_ENGINE_CLASS_RENDER, 0}, {I915_ENGINE_CLASS_COPY, 0}, {I915_ENGINE_CLASS_VIDEO, 0},
            {I915_ENGINE_CLASS_VIDEO, 1}, {I915_ENGINE_CLASS_VIDEO_ENHANCE, 0},
        };
        struct drm_i915_query_engine_info *e = (void *)buf;
        e->num_engines = COUNT(engines);
        for (size_t i = 0; i < COUNT(engines); i++) {
            e->engines[i].engine = engines[i];
            if (engines[i].engine_class == I915_ENGINE_CLASS_VIDEO)
                e->engines[i].capabilities = I915_VIDEO_CLASS_CAPABILITY_HEVC;
            if (engines[i].engine_class >= I915_ENGINE_CLASS_VIDEO)
                e->engines[i].capabilities |= I915_VIDEO_AND_ENHANCE_CLASS_CAPABILITY_SFC;
        }
        answer(item, e, sizeof *e + COUNT(engines) * sizeof e->engines[0]);
    } else if (item->query_id == DRM_I915_QUERY_MEMORY_REGIONS) {
        struct drm_i915_query_memory_regions *m = (void *)buf;
        m->num_regions = 1;
        m->regions[0].region.memory_class = I915_MEMORY_CLASS_SYSTEM;
        m->regions[0].probed_size = m->regions[0].unallocated_size = 8ull << 30;
        answer(item, m, sizeof *m + sizeof m->regions[0]);
    } else {
        item->length = -EINVAL;
    }
}

static int context_get_param(struct drm_i915_gem_context_param *p)
{
    switch (p->param) {
    case I915_CONTEXT_PARAM_GTT_SIZE: return p->value = 1ull << 48, 0;
    case I915_CONTEXT_PARAM_PERSISTENCE: case I915_CONTEXT_PARAM_RECOVERABLE: return p->value = 1, 0;
    case I915_CONTEXT_PARAM_SSEU: {
        struct drm_i915_gem_context_param_sseu *s = PTR(p->value);
        if (p->size) {
            s->slice_mask = 1;
            s->subslice_mask = (1 << SUBSLICES) - 1;
            s->min_eus_per_subslice = s->max_eus_per_subslice = EUS_PER_SUBSLICE;
        }
        return p->size = sizeof *s, 0;
    }
    }
    LOG(1, "unknown context param %#llx", p->param);
    return -EINVAL;
}

static void version_string(char *to, __kernel_size_t *len, const char *text)
{
    size_t n = strlen(text);
    if (to) memcpy(to, text, n < *len ? n : *len);
    *len = n;
}

/* Dispatch is on the ioctl number alone, since several structs grew over time. */
#define ON(name) case _IOC_NR(DRM_IOCTL_##name)
#define ARG(type) struct type *a = arg
#define NEED_BO struct bo *bo = bo_get(f, a->handle); if (!bo) return -ENOENT

/* Returns 0 or -errno. */
int drm_ioctl(struct file *f, unsigned long request, void *arg)
{
    switch (_IOC_NR(request)) {
    ON(VERSION): {
        ARG(drm_version);
        a->version_major = 1, a->version_minor = 6, a->version_patchlevel = 0;
        version_string(a->name, &a->name_len, "i915");
        version_string(a->date, &a->date_len, "20201103");
        version_string(a->desc, &a->desc_len, "Mock Intel Graphics");
        return 0;
    }
    ON(I915_GETPARAM): return get_param(arg);
    ON(I915_QUERY): {
        ARG(drm_i915_query);
        for (uint32_t i = 0; i < a->num_items; i++)
            query((struct drm_i915_query_item *)PTR(a->items_ptr) + i);
        return 0;
    }
    ON(I915_GEM_GET_APERTURE): { ARG(drm_i915_gem_get_aperture); a->aper_size = a->aper_available_size = 4ull << 30; return 0; }
    ON(I915_REG_READ): { ARG(drm_i915_reg_read); a->val = ticks(); return 0; }

    /* Contexts and address spaces are only numbers. */
    ON(I915_GEM_CONTEXT_CREATE): { ARG(drm_i915_gem_context_create); a->ctx_id = ++f->last_id; return 0; }
    ON(I915_GEM_VM_CREATE): { ARG(drm_i915_gem_vm_control); a->vm_id = ++f->last_id; return 0; }
    ON(I915_GEM_CONTEXT_GETPARAM): return context_get_param(arg);
    ON(I915_GEM_CONTEXT_SETPARAM): ON(I915_GEM_CONTEXT_DESTROY): ON(I915_GEM_VM_DESTROY): return 0;
    ON(I915_GET_RESET_STATS): { ARG(drm_i915_reset_stats); a->reset_count = a->batch_active = a->batch_pending = 0; return 0; }

    ON(I915_GEM_CREATE): ON(I915_GEM_CREATE_EXT): {
        ARG(drm_i915_gem_create); /* the _EXT struct starts with the same fields */
        return bo_create(f, &a->size, &a->handle);
    }
    ON(I915_GEM_USERPTR): {
        ARG(drm_i915_gem_userptr);
        if (!a->user_size || (a->user_ptr | a->user_size) % PAGE) return -EINVAL;
        a->handle = bo_add(f, (struct bo){.fd = -1, .size = a->user_size, .cpu = PTR(a->user_ptr)});
        return 0;
    }
    ON(GEM_CLOSE): { ARG(drm_gem_close); NEED_BO; bo_free(bo); return 0; }
    ON(PRIME_FD_TO_HANDLE): {
        ARG(drm_prime_handle);
        int err = bo_import(f, a);
        if (!err) trace("import", (struct bo *[]){bo_get(f, a->handle)}, 1);
        return err;
    }
    ON(PRIME_HANDLE_TO_FD): {
        ARG(drm_prime_handle); NEED_BO;
        trace("export", &bo, 1);
        a->fd = fcntl(bo->fd, a->flags & DRM_CLOEXEC ? F_DUPFD_CLOEXEC : F_DUPFD, 0);
        return a->fd < 0 ? -errno : 0;
    }
    ON(I915_GEM_MMAP): {
        ARG(drm_i915_gem_mmap); NEED_BO;
        void *p = REAL(mmap)(NULL, a->size, PROT_READ | PROT_WRITE, MAP_SHARED, bo->fd, a->offset);
        a->addr_ptr = (uintptr_t)p;
        return p == MAP_FAILED ? -errno : 0;
    }
    ON(I915_GEM_MMAP_OFFSET): { /* also MMAP_GTT; our mmap() decodes the offset */
        ARG(drm_i915_gem_mmap_gtt); NEED_BO;
        a->offset = (uint64_t)a->handle << 32;
        return 0;
    }
    ON(I915_GEM_SET_TILING): {
        ARG(drm_i915_gem_set_tiling); NEED_BO;
        if (a->tiling_mode > I915_TILING_Y) return -EINVAL;
        if (a->tiling_mode == I915_TILING_NONE) a->stride = 0;
        else if (!a->stride || a->stride % (a->tiling_mode == I915_TILING_X ? 512 : 128)) return -EINVAL;
        a->swizzle_mode = I915_BIT_6_SWIZZLE_NONE;
        return store_tiling(bo->fd, a->tiling_mode);
    }
    ON(I915_GEM_GET_TILING): {
        ARG(drm_i915_gem_get_tiling); NEED_BO;
        a->tiling_mode = load_tiling(bo->fd);
        a->swizzle_mode = a->phys_swizzle_mode = I915_BIT_6_SWIZZLE_NONE;
        return 0;
    }
    ON(I915_GEM_MADVISE): { ARG(drm_i915_gem_madvise); NEED_BO; a->retained = 1; return 0; }

    /* Work is done by the time EXECBUFFER2 returns, so nothing is ever busy. */
    ON(I915_GEM_EXECBUFFER2): return execbuffer(f, arg);
    ON(I915_GEM_BUSY): { ARG(drm_i915_gem_busy); NEED_BO; a->busy = 0; return 0; }
    ON(I915_GEM_WAIT): ON(I915_GEM_SET_DOMAIN): ON(I915_GEM_SW_FINISH): ON(I915_GEM_SET_CACHING):
        return bo_get(f, *(uint32_t *)arg) ? 0 : -ENOENT; /* each struct starts with the handle */
    }
    LOG(1, "unknown ioctl %#lx", request);
    return -EINVAL;
}
