{% autoescape false %}
{% macro list(values) %}{ {{- values | join(", ") | wordwrap(96, false, "\n    ") -}} }{% endmacro %}
/* The layout of this core's two AXI4-Stream packets, for C99 and C++. See datasheet.html. */
#ifndef POSEFAB_H
#define POSEFAB_H

#include <stdint.h>

/* One tensor. A real value is scale[c] * integer + offset[c]. */
struct posefab_port {
    const char *name;
    uint32_t height, width, channels;
    uint32_t bits, is_signed, value_bytes, pixel_bytes;
    const uint32_t *row_starts; /* in bytes, from the start of the packet */
    const double *scale, *offset;
};
{% for side, packet in [("input", manifest.inputs), ("output", manifest.outputs)] %}

#define POSEFAB_{{ side | upper }}S {{ packet.ports | length }}
#define POSEFAB_{{ side | upper }}_BEAT_BYTES {{ packet.beat_bytes }}
#define POSEFAB_{{ side | upper }}_PACKET_BYTES {{ packet.nbytes }}
{% set starts = row_starts(packet) %}
{% for port in packet.ports %}
static const uint32_t posefab_{{ side }}{{ loop.index0 }}_rows[] = {{ list(starts[loop.index0]) }};
static const double posefab_{{ side }}{{ loop.index0 }}_scale[] = {{ list(port.scale) }};
static const double posefab_{{ side }}{{ loop.index0 }}_offset[] = {{ list(port.offset) }};
{% endfor %}
static const struct posefab_port posefab_{{ side }}s[] = {
{% for port in packet.ports %}
{% set name = "posefab_%s%d" % (side, loop.index0) %}
    { {{- c_string(port.name) }}, {{ port.shape | join(", ") }}, {{ port.bits }}, {{ port.signed | int }}, {{ port.container_bits // 8 }}, {{ packet.pixel_beats(port) * packet.beat_bytes }},
     {{ name }}_rows, {{ name }}_scale, {{ name }}_offset},
{% endfor %}
};
{% endfor %}

static inline uint32_t posefab_little_endian(const uint8_t *bytes, uint32_t count) {
    uint32_t value = 0;
    while (count--)
        value = value << 8 | bytes[count];
    return value;
}

/* The byte of its packet at which a value starts. */
static inline uint32_t posefab_offset(const struct posefab_port *port, uint32_t y, uint32_t x,
                                      uint32_t channel) {
    return port->row_starts[y] + x * port->pixel_bytes + channel * port->value_bytes;
}

static inline int32_t posefab_integer(const uint8_t *packet, const struct posefab_port *port,
                                      uint32_t y, uint32_t x, uint32_t channel) {
    const uint8_t *bytes = packet + posefab_offset(port, y, x, channel);
    const int64_t value = posefab_little_endian(bytes, port->value_bytes);
    const int64_t sign = (int64_t)port->is_signed << (8 * port->value_bytes - 1);
    return (int32_t)((value ^ sign) - sign);
}

/* The number of the frame that an output packet belongs to, from 0 after a reset. */
static inline uint32_t posefab_frame_counter(const uint8_t *packet) {
    return posefab_little_endian(packet + POSEFAB_OUTPUT_PACKET_BYTES - POSEFAB_OUTPUT_BEAT_BYTES, 4);
}
{% if manifest.pose %}
{% set pose = manifest.pose %}
{% set index = (manifest.outputs.ports | map(attribute="name") | list).index(pose.output) %}
{% set port = manifest.outputs.ports[index] %}

/* Candidate poses come best first. The threshold and the suppression of overlaps are yours. */
#define POSEFAB_POSES (&posefab_outputs[{{ index }}])
#define POSEFAB_CANDIDATES {{ port.shape[0] }}
#define POSEFAB_JOINTS {{ pose.joints | length }}
#define POSEFAB_CELL_STEPS {{ port.cell_steps }} /* the integer coordinate of one cell */
#define POSEFAB_NO_POSE ({{ port.lowest }}) /* the integer score of an unused row */
#define POSEFAB_THRESHOLD ({{ [pose.threshold, -1e300] | max }})
static const char *const posefab_joint_names[] = {{ "{" }}
{% for joint in pose.joints %}
    {{ c_string(joint) }},
{% endfor %}
};
static const int posefab_joint_parents[] = {{ list(pose.parents) }};

static inline double posefab_score(const uint8_t *packet, uint32_t candidate) {
    return posefab_integer(packet, POSEFAB_POSES, candidate, 0, 0) * POSEFAB_POSES->scale[0];
}

/* A joint's x (axis 0) or y (axis 1), in the frame's pixels. */
static inline double posefab_joint(const uint8_t *packet, uint32_t candidate, uint32_t joint,
                                   uint32_t axis) {
    const double steps = posefab_integer(packet, POSEFAB_POSES, candidate, 1 + 2 * joint + axis, 0);
    return (steps / POSEFAB_CELL_STEPS + 0.5) * {{ pose.stride * manifest.camera.shrink }} - 0.5;
}
{% endif %}

#endif
{% endautoescape %}
