// Pixels to and from AXI4-Stream beats. Each value has CONTAINER bits, and channel 0 is lowest.
#ifndef PF_AXIS_H_
#define PF_AXIS_H_

#include "ap_axi_sdata.h"
#include "pf_common.h"

namespace posefab {

template <int BITS> using beat_t = ap_axiu<BITS, 0, 0, 0>;

template <int BITS> void send(hls::stream<beat_t<BITS>> &out, ap_uint<BITS> data, bool last) {
    #pragma HLS INLINE
    beat_t<BITS> beat;
    beat.data = data;
    beat.keep = -1;
    beat.strb = -1;
    beat.last = last;
    out.write(beat);
}

// Returns the last beat's TLAST.
template <int BITS, int CONTAINER, int PIXELS, class data_T>
bool unpack_pixels(hls::stream<beat_t<BITS>> &in, hls::stream<data_T> &pixels) {
    #pragma HLS INLINE
    const int channels = data_T::size, width = data_T::value_type::width;
    const int values = BITS / CONTAINER, beats = (channels + values - 1) / values;
    pixel_t<data_T> pixel;
    count_t<beats - 1> part = 0;
    bool last = false;

Unpack:
    for (int i = 0; i < PIXELS * beats; i++) {
        #pragma HLS PIPELINE II=1 style=flp
        const beat_t<BITS> beat = in.read();
        const ap_uint<BITS> data = beat.data;
        last = beat.last;
        for (int c = 0; c < channels; c++) {
            #pragma HLS UNROLL
            const int low = c % values * CONTAINER;
            if (part == c / values)
                pixel.at[c] = data.range(low + width - 1, low);
        }
        if (advance<beats>(part))
            write_pixel(pixels, pixel);
    }
    return last;
}

template <int BITS, int CONTAINER, int PIXELS, class data_T>
void pack_pixels(hls::stream<data_T> &pixels, hls::stream<beat_t<BITS>> &out) {
    #pragma HLS INLINE
    const int channels = data_T::size;
    const int values = BITS / CONTAINER, beats = (channels + values - 1) / values;
    pixel_t<data_T> pixel;
    count_t<beats - 1> part = 0;

Pack:
    for (int i = 0; i < PIXELS * beats; i++) {
        #pragma HLS PIPELINE II=1 style=flp
        if (part == 0)
            pixel = read_pixel(pixels);
        ap_uint<BITS> data = 0;
        for (int c = 0; c < channels; c++) {
            #pragma HLS UNROLL
            const int low = c % values * CONTAINER;
            const ap_uint<CONTAINER> extended = pixel.at[c];
            if (part == c / values)
                data.range(low + CONTAINER - 1, low) = extended;
        }
        send<BITS>(out, data, false);
        advance<beats>(part);
    }
}

} // namespace posefab

#endif
