// Histograms of oriented gradients, one pixel a cycle. compile/hog.py states the arithmetic.
#ifndef PF_HOG_H_
#define PF_HOG_H_

#include "pf_window.h"

namespace posefab {

// A cell's row of pixels, its rows so far, and the finished cell: eight directions each.
typedef lanes<ap_uint<15>, 8> strip_t;
typedef lanes<ap_uint<20>, 8> partial_t;
typedef lanes<ap_uint<15>, 8> cell_t;

// Splits a gradient between its two neighbours among the eight directions.
template <class T> lanes<ap_uint<10>, 8> hog_votes(T gx, T gy) {
    #pragma HLS INLINE
    const ap_uint<8> ax = gx < 0 ? T(-gx) : gx, ay = gy < 0 ? T(-gy) : gy;
    const bool steep = ay > ax, back = (gx < 0) != (gy < 0);
    const ap_uint<8> high = steep ? ay : ax, low = steep ? ax : ay, rest = high - low;
    const bool flat = rest > low;
    const ap_uint<10> gap = flat ? rest - low : low - rest, least = flat ? low : rest, none = 0;
    const ap_uint<10> axis = flat ? ap_uint<10>(gap << 1) : none;
    const ap_uint<10> diagonal = flat ? none : ap_uint<10>((gap << 1) + gap);
    const ap_uint<10> between = least << 2;
    lanes<ap_uint<10>, 8> votes;
    votes.at[0] = steep ? none : axis;
    votes.at[1] = !steep && !back ? between : none;
    votes.at[2] = back ? none : diagonal;
    votes.at[3] = steep && !back ? between : none;
    votes.at[4] = steep ? axis : none;
    votes.at[5] = steep && back ? between : none;
    votes.at[6] = back ? diagonal : none;
    votes.at[7] = !steep && back ? between : none;
    return votes;
}

// Position `at` of a row or column counts three times in its own cell and once in the nearer
// neighbour. So it feeds an `earlier` and a `later` cell, and the pair moves on at each cell's
// middle. Returns whether `earlier` is complete, and then `whole` has it.
template <int SIDE, class at_T, class value_T, class sum_T>
bool hog_share(at_T at, const lanes<value_T, 8> &values, lanes<sum_T, 8> &earlier,
               lanes<sum_T, 8> &later, lanes<sum_T, 8> &whole) {
    #pragma HLS INLINE
    const bool in_earlier = at % 8 >= 4, moves = at % 8 == 3;
    for (int k = 0; k < 8; k++) {
        #pragma HLS UNROLL
        const sum_T once = values.at[k], thrice = (once << 1) + once, none = 0;
        whole.at[k] = (at == 0 ? none : earlier.at[k]) + (in_earlier ? thrice : once);
        const sum_T next = (at == 0 ? none : later.at[k]) + (in_earlier ? once : thrice);
        earlier.at[k] = moves ? next : whole.at[k];
        later.at[k] = moves ? none : next;
    }
    return (moves && at > 3) || at == SIDE - 1;
}

// Half the bits that an energy must lose to fit in eight.
template <int W> ap_uint<4> hog_scale(ap_uint<W> energy) {
    #pragma HLS INLINE
    ap_uint<4> scale = 0;
    for (int n = 0; 8 + 2 * n < W; n++) {
        #pragma HLS UNROLL
        if ((energy >> (8 + 2 * n)) != 0)
            scale = n + 1;
    }
    return scale;
}

// Cells are finished at least four cycles apart. So each has four cycles for its energy, two
// squares at a time, and then the block that it completes has four more, a cell at a time.
template <class data_T, class res_T, class C>
void hog(hls::stream<data_T> &data, hls::stream<res_T> &res, typename C::gains_t gains[256]) {
    const int pixels = C::height * C::width, delay = C::width + 1, cells = C::width / 8;
    typedef ap_uint<8> level_t;
    typedef ap_uint<C::energy_bits> energy_t;
    struct sums_t {
        partial_t earlier, later;
    };
    struct measured_t {
        cell_t cell;
        energy_t energy;
    };

    bind_rom(gains, in_lut());
    lanes<level_t, 2> lines[C::lines::banks][C::lines::depth];
    #pragma HLS AGGREGATE variable=lines compact=bit
    #pragma HLS ARRAY_PARTITION variable=lines type=complete dim=1
    bind_ram(lines, typename C::lines::place());
    sums_t sums[C::sums::banks][C::sums::depth];
    #pragma HLS AGGREGATE variable=sums compact=bit
    #pragma HLS ARRAY_PARTITION variable=sums type=complete dim=1
    bind_ram(sums, typename C::sums::place());
    measured_t above[C::above::banks][C::above::depth];
    #pragma HLS AGGREGATE variable=above compact=bit
    #pragma HLS ARRAY_PARTITION variable=above type=complete dim=1
    bind_ram(above, typename C::above::place());
    typename integer<typename res_T::value_type>::type out_pixel[32], results[8];
    #pragma HLS ARRAY_PARTITION variable=out_pixel type=complete dim=0
    #pragma HLS ARRAY_PARTITION variable=results type=complete dim=0

    level_t left = 0, middle = 0, up = 0, down = 0; // round the pixel that is `delay` behind
    strip_t earlier, later;
    measured_t fresh, top_left, bottom_left;
    lanes<cell_t, 4> block;
    typename C::gains_t gain = 0;
    ap_uint<4> scale = 0;
    ap_uint<3> squaring = 0, scaling = 0; // cycles left
    count_t<C::width - 1> column = 0, x = 0;
    count_t<C::height - 1> y = 0;
    count_t<cells - 1> strip_x = 0, cell_x = 0;
    bool first_cells = true;

Hog:
    for (int cycle = 0; cycle < pixels + delay + 8; cycle++) {
        #pragma HLS PIPELINE II=1 style=flp
        #pragma HLS DEPENDENCE variable=lines type=inter direction=RAW \
            distance=C::width dependent=true
        #pragma HLS DEPENDENCE variable=sums type=inter direction=RAW \
            distance=C::width dependent=true
        #pragma HLS DEPENDENCE variable=above type=inter direction=RAW \
            distance=C::width dependent=true
        if (scaling != 0) {
            for (int k = 0; k < 8; k++) {
                #pragma HLS UNROLL
                const ap_uint<21> value = ((block.at[0].at[k] * gain) >> 2) >> scale;
                results[k] = value > C::limit ? ap_uint<21>(C::limit) : value;
            }
            for (int n = 0; n < 3; n++) {
                #pragma HLS UNROLL
                block.at[n] = block.at[n + 1];
            }
            scaling--;
            collect(results, out_pixel, scaling == 0, res);
        }

        if (squaring != 0) {
            squaring--;
            const ap_uint<15> a = pick(fresh.cell, squaring), b = pick(fresh.cell, squaring + 4);
            fresh.energy += a * a + b * b;
            if (squaring == 0) {
                const measured_t top = read_word<typename C::above>(above, cell_x);
                write_word<typename C::above>(above, cell_x, fresh);
                const energy_t energy =
                    top_left.energy + top.energy + bottom_left.energy + fresh.energy + C::floor;
                scale = hog_scale(energy);
                gain = gains[ap_uint<8>((energy >> scale) >> scale)];
                block.at[0] = top_left.cell;
                block.at[1] = top.cell;
                block.at[2] = bottom_left.cell;
                block.at[3] = fresh.cell;
                top_left = top;
                bottom_left = fresh;
                scaling = first_cells || cell_x == 0 ? 0 : 4;
                if (advance<cells>(cell_x))
                    first_cells = false;
            }
        }

        level_t level = 0;
        if (cycle < pixels)
            level = read_pixel(data).at[0];
        const lanes<level_t, 2> line = read_word<typename C::lines>(lines, column);
        lanes<level_t, 2> lower;
        lower.at[0] = level;
        lower.at[1] = line.at[0];
        write_word<typename C::lines>(lines, column, lower);
        advance<C::width>(column);
        const ap_int<9> flat = 0;
        const ap_int<9> gx = x == 0 || x == C::width - 1 ? flat : ap_int<9>(line.at[0] - left);
        const ap_int<9> gy = y == 0 || y == C::height - 1 ? flat : ap_int<9>(down - up);
        left = middle;
        middle = line.at[0];
        up = line.at[1];
        down = level;

        if (cycle >= delay && cycle < pixels + delay) {
            strip_t strip;
            if (hog_share<C::width>(x, hog_votes(gx, gy), earlier, later, strip)) {
                sums_t pair = read_word<typename C::sums>(sums, strip_x);
                partial_t whole;
                if (hog_share<C::height>(y, strip, pair.earlier, pair.later, whole)) {
                    for (int k = 0; k < 8; k++) {
                        #pragma HLS UNROLL
                        fresh.cell.at[k] = whole.at[k] >> C::cell_shift;
                    }
                    fresh.energy = 0;
                    squaring = 4;
                }
                write_word<typename C::sums>(sums, strip_x, pair);
                advance<cells>(strip_x);
            }
            if (advance<C::width>(x))
                advance<C::height>(y);
        }
    }
}

} // namespace posefab

#endif
