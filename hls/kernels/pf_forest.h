// Decision forests: the maps are stored, and then all trees go down a level at a time.
#ifndef PF_FOREST_H_
#define PF_FOREST_H_

#include "pf_common.h"

namespace posefab {

// A map's values one at a time, each shifted left by `lift`.
template <class data_T, class res_T, class C>
void flatten(hls::stream<data_T> &data, hls::stream<res_T> &res) {
    pixel_t<data_T> pixel;
    count_t<data_T::size - 1> channel = 0;
Flatten:
    for (int i = 0; i < C::values; i++) {
        #pragma HLS PIPELINE II=1 style=flp
        if (channel == 0)
            pixel = read_pixel(data);
        pixel_t<res_T> feature;
        feature.at[0] = pick(pixel, channel);
        feature.at[0] <<= C::lift;
        write_pixel(res, feature);
        advance<data_T::size>(channel);
    }
}

// The features so far, and then those of one more map.
template <class earlier_T, class data_T, class res_T, class C>
void append(hls::stream<earlier_T> &earlier, hls::stream<data_T> &data, hls::stream<res_T> &res) {
Earlier:
    for (int i = 0; i < C::earlier; i++) {
        #pragma HLS PIPELINE II=1 style=flp
        write_pixel(res, read_pixel(earlier));
    }
    flatten<data_T, res_T, C>(data, res);
}

// A tree's root is node 1, and the children of node n are 2n and 2n + 1. The trees take `turns`,
// so that a step's two lookups and its comparison are over before that tree's next step.
template <class data_T, class res_T, class C>
void forest(hls::stream<data_T> &data, hls::stream<res_T> &res,
            typename C::pairs_t pairs[C::pairs::banks][C::pairs::depth][2],
            typename C::thresholds_t thresholds[C::thresholds::banks][C::thresholds::depth],
            typename C::leaves_t leaves[C::leaves::banks][C::leaves::depth][res_T::size]) {
    typedef typename integer<typename data_T::value_type>::type feature_t;
    typedef ap_uint<C::depth> node_t; // a leaf's leading one falls off the top

    #pragma HLS ARRAY_PARTITION variable=pairs type=complete dim=1
    #pragma HLS ARRAY_RESHAPE variable=pairs type=complete dim=3
    bind_rom(pairs, typename C::pairs::place());
    #pragma HLS ARRAY_PARTITION variable=thresholds type=complete dim=1
    bind_rom(thresholds, typename C::thresholds::place());
    #pragma HLS ARRAY_PARTITION variable=leaves type=complete dim=1
    #pragma HLS ARRAY_RESHAPE variable=leaves type=complete dim=3
    bind_rom(leaves, typename C::leaves::place());
    feature_t features[C::features::banks][C::features::depth];
    #pragma HLS ARRAY_PARTITION variable=features type=complete dim=1
    bind_dual(features, typename C::features::place());
    node_t nodes[C::nodes::banks][C::nodes::depth];
    #pragma HLS ARRAY_PARTITION variable=nodes type=complete dim=1
    bind_ram(nodes, typename C::nodes::place());

Store:
    for (int i = 0; i < C::values; i++) {
        #pragma HLS PIPELINE II=1 style=flp
        write_word<typename C::features>(features, i, read_pixel(data).at[0]);
    }

    count_t<C::turns - 1> turn = 0;
Descend:
    for (int step = 0; step < C::depth * C::turns; step++) {
        #pragma HLS PIPELINE II=1
        #pragma HLS DEPENDENCE variable=nodes type=inter direction=RAW \
            distance=C::turns dependent=true
        if (turn < C::trees) {
            const node_t reached = read_word<typename C::nodes>(nodes, turn);
            const unsigned tree = turn, node = step < C::turns ? node_t(1) : reached;
            const unsigned split = (tree << C::depth) | node;
            lanes<typename C::pairs_t, 2> pair;
            read_row<typename C::pairs>(pairs, split, pair);
            const feature_t a = read_word<typename C::features>(features, pair.at[0]);
            const feature_t b = read_word<typename C::features>(features, pair.at[1]);
            const bool right = a - b > read_word<typename C::thresholds>(thresholds, split);
            write_word<typename C::nodes>(nodes, turn, node_t((node << 1) | right));
        }
        advance<C::turns>(turn);
    }

Leaves:
    for (unsigned tree = 0; tree < C::trees; tree++) {
        #pragma HLS PIPELINE II=1 style=flp
        const unsigned node = read_word<typename C::nodes>(nodes, tree);
        lanes<typename C::leaves_t, res_T::size> leaf;
        read_row<typename C::leaves>(leaves, (tree << C::depth) | node, leaf);
        pixel_t<res_T> result;
        for (unsigned c = 0; c < res_T::size; c++) {
            #pragma HLS UNROLL
            result.at[c] = leaf.at[c];
        }
        write_pixel(res, result);
    }
}

} // namespace posefab

#endif
