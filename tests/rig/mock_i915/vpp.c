/* Logs what libva is asked to do to each frame, as "PID vpp KEY=VALUE...", and each download. libva's own trace leaves
 * out half of it. A caller that uses dlsym passes a preloaded function by, so this patches the driver's table. */
#include "mock.h"

#include <va/va.h>
#include <va/va_backend.h>
#include <va/va_vpp.h>

/* libva is loaded privately, where RTLD_NEXT does not look. */
#define LIBVA(fn) ((__typeof__(&fn))dlsym(dlopen("libva.so.2", RTLD_LAZY | RTLD_NOLOAD), #fn))

static struct VADriverVTable driver;

static VAStatus get_image(VADriverContextP self, VASurfaceID surface, int x, int y, unsigned width, unsigned height,
                          VAImageID image)
{
    trace("download", NULL, 0);
    return driver.vaGetImage(self, surface, x, y, width, height, image);
}

static VAStatus create_buffer(VADriverContextP self, VAContextID context, VABufferType type, unsigned size,
                              unsigned count, void *data, VABufferID *id)
{
    const VAProcPipelineParameterBuffer *p = data;
    if (type == VAProcPipelineParameterBufferType && p && p->output_region) {
        const VARectangle *to = p->output_region, *from = p->surface_region ? p->surface_region : to;
        char event[200];
        snprintf(event, sizeof event, "vpp source=%d,%d,%u,%u rotation=%u region=%d,%d,%u,%u standards=%d,%d ranges=%u,%u"
                 " scaling=%s",
                 from->x, from->y, from->width, from->height,
                 90 * p->rotation_state, to->x, to->y, to->width, to->height, p->surface_color_standard,
                 p->output_color_standard, p->input_color_properties.color_range, p->output_color_properties.color_range,
                 (p->filter_flags & VA_FILTER_SCALING_MASK) == VA_FILTER_SCALING_DEFAULT ? "fixed-function" : "shaders");
        trace(event, NULL, 0);
    }
    return driver.vaCreateBuffer(self, context, type, size, count, data, id);
}

/* oneVPL calls this before its first frame. */
VAStatus vaCreateBuffer(VADisplay display, VAContextID context, VABufferType type, unsigned size, unsigned count,
                        void *data, VABufferID *id)
{
    struct VADriverVTable *table = ((VADisplayContextP)display)->pDriverContext->vtable;
    if (table->vaCreateBuffer != create_buffer) {
        driver = *table;
        table->vaCreateBuffer = create_buffer;
        table->vaGetImage = get_image;
    }
    return LIBVA(vaCreateBuffer)(display, context, type, size, count, data, id);
}
