/* Logs what libva is asked to do to each frame, as "PID vpp KEY=VALUE...". libva's own trace leaves out half of it. */
#include "mock.h"

#include <va/va.h>
#include <va/va_vpp.h>

/* libva is loaded privately, where RTLD_NEXT does not look. */
#define LIBVA(fn) ((__typeof__(&fn))dlsym(dlopen("libva.so.2", RTLD_LAZY | RTLD_NOLOAD), #fn))

VAStatus vaCreateBuffer(VADisplay display, VAContextID context, VABufferType type, unsigned size, unsigned count,
                        void *data, VABufferID *id)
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
    return LIBVA(vaCreateBuffer)(display, context, type, size, count, data, id);
}
