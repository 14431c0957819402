// A whole pose tree: heads, messages, the best roots and their backtracking.
//
// The tree keeps the features and one score map for each joint. Every appearance and pairwise
// term is computed when it is needed. All of that runs as jobs on one engine, `scan`, which has
// the only multipliers. A tree without heads keeps its score maps, and a term is one of them times
// a gain.
#ifndef PF_TREE_H_
#define PF_TREE_H_

#include "pf_common.h"

namespace posefab {

enum job_mode {
    seed_job,      // scores[parent] = appearance
    gather_job,    // scores[parent] = (first ? appearance : scores[parent]) + message
    best_type_job, // message = the best pairwise term so far, for the cartesian pairing
    transform_job, // message = the best so far of each type's max-convolution
    trace_job,     // redo that maximum at one parent position, to find the child's
    shift_job,     // one term at a joint's position, which refines one of its coordinates
};

// The columns of the table of jobs.
enum job_field {
    job_mode_at, job_first_at, job_child_at, job_parent_at, job_child_row_at, job_parent_row_at,
    job_type_at, job_dx_at, job_dy_at, job_fields
};

template <int COUNT> struct largest {
    template <class T> static T of(const T *values) {
        #pragma HLS INLINE
        const T a = largest<COUNT / 2>::of(values);
        const T b = largest<COUNT - COUNT / 2>::of(values + COUNT / 2);
        return a > b ? a : b;
    }
};
template <> struct largest<1> {
    template <class T> static T of(const T *values) {
        #pragma HLS INLINE
        return values[0];
    }
};

template <class data_T, class C> struct tree {
    static const int channels = data_T::size, cells = C::height * C::width;
    static const int side = 2 * C::radius + 1, border = side - 1, delays = side > 1 ? border : 1;
    static const int reach = C::height + C::width + C::longest_offset + 2 * side;
    static const int job_rows = C::upward_jobs + C::downward_jobs;
    static const int most_jobs =
        C::upward_jobs > C::downward_jobs ? +C::upward_jobs : +C::downward_jobs;
    static const int fan_in = C::selects ? 1 : +channels;
    // A table holds its rows, and a parabola its costs of dx and then of dy.
    static const int kernel_size = (C::tables ? +side : 2) * side;

    typedef signed_t<reach> coordinate_t;
    typedef count_t<cells> cell_t;
    typedef count_t<C::joints * cells> address_t; // in the score maps
    typedef lanes<typename C::costs_t, kernel_size> costs_t;

    // A stored score's most negative value stands for minus infinity. For arithmetic, that becomes
    // a wide value so low that no sum of finite terms brings it back among the scores.
    typedef ap_int<C::score_bits> score_t;
    typedef ap_int<C::score_bits + 2> wide_t;
    static const long long none = -(1LL << (C::score_bits - 1));
    typedef lanes<wide_t, delays> column_t;
    typedef lanes<wide_t, side> row_t;
    typedef ap_int<C::term_bits> term_t;

    typedef pixel_t<data_T> features_t[C::features::banks][C::features::depth];
    typedef score_t scores_t[C::scores::banks][C::scores::depth];
    typedef score_t message_t[C::message::banks][C::message::depth];
    typedef column_t lines_t[C::lines::banks][C::lines::depth];

    static wide_t widened(score_t score) {
        #pragma HLS INLINE
        return score == +none ? wide_t(2 * none) : wide_t(score);
    }

    static score_t stored(wide_t value) {
        #pragma HLS INLINE
        return value < +none ? score_t(+none) : score_t(value);
    }

    struct head {
        lanes<typename C::weights_t, fan_in> weights;
        count_t<C::heads - 1> row;
        typename C::biases_t bias;
        typename C::shifts_t shift;
    };

    struct place {
        score_t score;
        count_t<C::width> x;
        count_t<C::height> y;
    };

    struct job {
        ap_uint<3> mode;
        bool first;
        address_t read_from, write_to;
        coordinate_t top, left; // the first child position
        cell_t parent_cell;     // fixed while tracing
        head child_head, parent_head;
        costs_t costs;
    };

    static wide_t term(const head &h, const features_t features, cell_t cell) {
        #pragma HLS INLINE
        const pixel_t<data_T> pixel = read_word<typename C::features>(features, cell);
        ap_int<C::sum_bits> sum = h.bias;
        for (int i = 0; i < fan_in; i++) {
            #pragma HLS UNROLL
            sum += h.weights.at[i] * (C::selects ? pick(pixel, h.row) : pixel.at[i]);
        }
        return rescale<ap_fixed<C::term_bits, C::term_bits>, C::shift>(sum, h.shift);
    }

    static wide_t step_cost(const costs_t &costs, unsigned x, unsigned y) {
        #pragma HLS INLINE
        if (C::tables)
            return pick(costs, y * side + x);
        return pick(costs, x) + pick(costs, side + y);
    }

    // The best of a row's last values, less the costs that start at `first`.
    static wide_t across(const row_t &row, const costs_t &costs, int first) {
        #pragma HLS INLINE
        wide_t candidates[side];
        #pragma HLS ARRAY_PARTITION variable=candidates type=complete dim=0
        for (int i = 0; i < side; i++) {
            #pragma HLS UNROLL
            candidates[i] = row.at[i] - costs.at[first + i];
        }
        return largest<side>::of(candidates);
    }

    // The max-convolution of the window that ends at `newest`. `column` holds the best so far of
    // each window that has begun above it. The rows of a parabola share one maximum.
    static wide_t slide(row_t &row, column_t &column, wide_t newest, const costs_t &costs) {
        #pragma HLS INLINE
        for (int i = 0; i < side; i++) {
            #pragma HLS UNROLL
            row.at[i] = i < border ? row.at[(i + 1) % side] : newest;
        }
        const wide_t shared = across(row, costs, 0);
        const column_t above = column;
        wide_t best = 0;
        for (int i = 0; i < side; i++) {
            #pragma HLS UNROLL
            const wide_t parabolic = shared - costs.at[(side + i) % kernel_size];
            best = C::tables ? across(row, costs, i * side) : parabolic;
            if (i > 0 && above.at[(i + delays - 1) % delays] > best)
                best = above.at[(i + delays - 1) % delays];
            if (i < border)
                column.at[i % delays] = best;
        }
        return best;
    }

    // One cell a cycle. A transform scans `radius` beyond the map that its type's offset leads to.
    static void scan(const job &j, const features_t features, scores_t scores, message_t message,
                     lines_t lines, place &best) {
        #pragma HLS INLINE
        const bool transforms = j.mode == transform_job, traces = j.mode == trace_job;
        const bool shifts = C::cell_steps > 1 && j.mode == shift_job;
        const int line_length = C::width + border;
        const coordinate_t lag = transforms ? +border : 0;
        const coordinate_t last_y = shifts ? 0 : traces ? +border : int(C::height - 1 + lag);
        const coordinate_t last_x = shifts ? 0 : traces ? +border : int(C::width - 1 + lag);
        coordinate_t y = 0, x = 0;
        signed_t<(long long)reach * C::width> row_start = j.top * C::width;
        cell_t parent = j.parent_cell;
        row_t row;

    Scan:
        for (int cycle = 0; cycle < (C::height + border) * line_length; cycle++) {
            #pragma HLS PIPELINE II=1 style=stp
            // One scan writes no cell of these two that it reads again. The next one does, so it
            // must not share a pipeline with this one.
            #pragma HLS LOOP_FLATTEN off
            #pragma HLS DEPENDENCE variable=scores type=inter dependent=false
            #pragma HLS DEPENDENCE variable=message type=inter dependent=false
            #pragma HLS DEPENDENCE variable=lines type=inter direction=RAW \
                distance=line_length dependent=true
            const coordinate_t child_y = j.top + y, child_x = j.left + x;
            const bool inside =
                child_y >= 0 && child_y < C::height && child_x >= 0 && child_x < C::width;
            const cell_t child = inside ? cell_t(row_start + child_x) : cell_t(0);
            const address_t from = j.read_from + child, to = j.write_to + parent;

            const wide_t score = widened(read_word<typename C::scores>(scores, from));
            const wide_t old = widened(read_word<typename C::message>(message, parent));
            const wide_t parent_term = term(j.parent_head, features, parent);
            const wide_t child_term = C::tied ? term(j.child_head, features, child) : wide_t(0);
            const wide_t value = inside ? wide_t(score + child_term) : wide_t(2 * none);

            wide_t spread = 0;
            if (transforms) {
                column_t column = read_word<typename C::lines>(lines, x);
                spread = slide(row, column, value, j.costs);
                write_word<typename C::lines>(lines, x, column);
            }

            if (shifts) {
                best.score = parent_term;
            } else if (traces) {
                const score_t total = stored(value + parent_term - step_cost(j.costs, x, y));
                if (total > best.score)
                    best = {total, child_x, child_y};
            } else if (y >= lag && x >= lag) {
                if (j.mode == seed_job || j.mode == gather_job) {
                    const wide_t own = j.first ? parent_term : score;
                    const wide_t sum = own + (j.mode == gather_job ? old : wide_t(0));
                    write_word<typename C::scores>(scores, to, stored(sum));
                } else {
                    const wide_t fresh = spread + parent_term;
                    const wide_t kept = j.first || fresh > old ? fresh : old;
                    write_word<typename C::message>(message, parent, stored(kept));
                }
                parent++;
            }

            if (x != last_x) {
                x++;
            } else if (y != last_y) {
                x = 0;
                y++;
                row_start += C::width;
            } else {
                break;
            }
        }
    }

    // Of equal neighbours, the first in raster order is the peak.
    static bool is_peak(const score_t around[3][3]) {
        #pragma HLS INLINE
        bool peak = true;
        for (int i = 0; i < 9; i++) {
            #pragma HLS UNROLL
            const score_t other = around[i / 3][i % 3];
            peak &= i < 4 ? around[1][1] > other : around[1][1] >= other;
        }
        return peak;
    }

    static void insert(place ranked[C::candidates], const place &found) {
        #pragma HLS INLINE
        for (int i = C::candidates - 1; i >= 0; i--) {
            #pragma HLS UNROLL
            const int before = i > 0 ? i - 1 : 0;
            if (i > 0 && found.score > ranked[before].score)
                ranked[i] = ranked[before];
            else if (found.score > ranked[i].score)
                ranked[i] = found;
        }
    }

    // The best local maxima of the root's map, best first. Ties go to the first in raster order.
    static void find_roots(const scores_t scores, place roots[C::candidates]) {
        #pragma HLS INLINE
        const int line_length = C::width + 1;
        const score_t nothing = +none;
        lanes<score_t, 2> above[line_length];
        #pragma HLS AGGREGATE variable=above compact=bit
        bind_ram(above, in_lut());
        score_t around[3][3];
        #pragma HLS ARRAY_PARTITION variable=around type=complete dim=0
        count_t<C::height> y = 0;
        count_t<C::width> x = 0;
        address_t cell = C::root * cells;
        for (int i = 0; i < C::candidates; i++) {
            #pragma HLS UNROLL
            roots[i] = {nothing, 0, 0};
        }

    FindRoots:
        for (int cycle = 0; cycle < (C::height + 1) * line_length; cycle++) {
            #pragma HLS PIPELINE II=1 style=stp
            #pragma HLS DEPENDENCE variable=above type=inter direction=RAW \
                distance=line_length dependent=true
            // The column past the right edge holds `nothing`, and is the next row's left edge too.
            for (int r = 0; r < 3; r++) {
                #pragma HLS UNROLL
                around[r][0] = around[r][1];
                around[r][1] = around[r][2];
                around[r][2] = nothing;
            }
            const lanes<score_t, 2> older = above[x];
            if (y >= 2)
                around[0][2] = older.at[0];
            if (y >= 1)
                around[1][2] = older.at[1];
            if (y < C::height && x < C::width) {
                around[2][2] = read_word<typename C::scores>(scores, cell);
                cell++;
            }
            const lanes<score_t, 2> newer = {{around[1][2], around[2][2]}};
            above[x] = newer;

            place found = {nothing, x - 1, y - 1};
            if (y > 0 && x > 0 && is_peak(around))
                found.score = around[1][1];
            insert(roots, found);
            if (advance<line_length>(x))
                y++;
        }
    }

    // The score, then x and y of each joint. With no candidate, the coordinates are zero.
    template <class res_T>
    static void emit(score_t score, const place pose[C::joints], const term_t moves[2 * C::joints],
                     hls::stream<res_T> &res) {
        #pragma HLS INLINE
    Emit:
        for (unsigned i = 0; i < 1 + 2 * C::joints; i++) {
            #pragma HLS PIPELINE II=1 style=flp
            const place joint = pose[i > 0 ? (i - 1) / 2 : 0];
            const term_t move = C::cell_steps > 1 ? moves[i > 0 ? i - 1 : 0] : term_t(0);
            pixel_t<res_T> word = {{0}};
            if (i == 0)
                word.at[0] = score;
            else if (score != +none)
                word.at[0] = (i % 2 ? score_t(joint.x) : score_t(joint.y)) * C::cell_steps + move;
            write_pixel(res, word);
        }
    }
};

template <class data_T, class res_T, class C>
void pose_tree(hls::stream<data_T> &data, hls::stream<res_T> &res,
               typename C::weights_t weights[C::weights::banks][C::weights::depth]
                                            [tree<data_T, C>::fan_in],
               typename C::biases_t biases[C::heads], typename C::shifts_t shifts[C::heads],
               typename C::costs_t costs[C::kernels][tree<data_T, C>::kernel_size],
               typename C::jobs_t jobs[tree<data_T, C>::job_rows][job_fields]) {
    typedef tree<data_T, C> T;

    #pragma HLS ARRAY_PARTITION variable=weights type=complete dim=1
    #pragma HLS ARRAY_RESHAPE variable=weights type=complete dim=3
    bind_rom(weights, typename C::weights::place());
    bind_rom(biases, in_lut());
    bind_rom(shifts, in_lut());
    #pragma HLS ARRAY_RESHAPE variable=costs type=complete dim=2
    bind_rom(costs, in_lut());
    #pragma HLS ARRAY_RESHAPE variable=jobs type=complete dim=2
    bind_rom(jobs, in_lut());

    typename T::features_t features;
    #pragma HLS AGGREGATE variable=features compact=bit
    #pragma HLS ARRAY_PARTITION variable=features type=complete dim=1
    bind_dual(features, typename C::features::place());
    typename T::scores_t scores;
    #pragma HLS ARRAY_PARTITION variable=scores type=complete dim=1
    bind_ram(scores, typename C::scores::place());
    typename T::message_t message;
    #pragma HLS ARRAY_PARTITION variable=message type=complete dim=1
    bind_ram(message, typename C::message::place());
    typename T::lines_t lines;
    #pragma HLS AGGREGATE variable=lines compact=bit
    #pragma HLS ARRAY_PARTITION variable=lines type=complete dim=1
    bind_ram(lines, typename C::lines::place());
    typename T::place pose[C::joints];
    #pragma HLS AGGREGATE variable=pose compact=bit
    bind_ram(pose, in_lut());
    typename T::term_t moves[2 * C::joints];
    bind_ram(moves, in_lut());
    typename T::place roots[C::candidates];
    #pragma HLS ARRAY_PARTITION variable=roots type=complete dim=1
    typename T::place best = {+T::none, 0, 0};

Load:
    for (int cell = 0; cell < T::cells; cell++) {
        #pragma HLS PIPELINE II=1 style=flp
        write_word<typename C::features>(features, cell, read_pixel(data));
    }

    // Round 0 passes the messages up the tree, and each later round traces one root back down.
    // Both go through the one call of `scan`: a second call would be a second engine.
Rounds:
    for (int round = 0; round <= C::candidates; round++) {
        #pragma HLS PIPELINE off
        if (round > 0)
            pose[C::root] = roots[round - 1];
    Jobs:
        for (int i = 0; i < T::most_jobs; i++) {
            #pragma HLS PIPELINE off
            if (i == (round == 0 ? +C::upward_jobs : +C::downward_jobs))
                break;
            const int n = round == 0 ? i : C::upward_jobs + i;
            const count_t<C::joints> child = jobs[n][job_child_at], parent = jobs[n][job_parent_at];
            const count_t<C::heads - 1> child_row = jobs[n][job_child_row_at];
            const count_t<C::heads - 1> parent_row = jobs[n][job_parent_row_at];
            const count_t<C::kernels - 1> type = jobs[n][job_type_at];
            typename T::place from = {0, 0, 0};
            if (round > 0)
                from = pose[parent];

            typename T::job j;
            j.mode = jobs[n][job_mode_at];
            j.first = jobs[n][job_first_at] != 0;
            j.read_from = child * T::cells;
            j.write_to = parent * T::cells;
            j.top = from.y + jobs[n][job_dy_at];
            j.left = from.x + jobs[n][job_dx_at];
            j.parent_cell = from.y * C::width + from.x;
            j.child_head.row = child_row;
            j.child_head.bias = biases[child_row];
            j.child_head.shift = shifts[child_row];
            j.parent_head.row = parent_row;
            j.parent_head.bias = biases[parent_row];
            j.parent_head.shift = shifts[parent_row];
            read_row<typename C::weights>(weights, child_row, j.child_head.weights);
            read_row<typename C::weights>(weights, parent_row, j.parent_head.weights);
            for (int d = 0; d < T::kernel_size; d++) {
                #pragma HLS UNROLL
                j.costs.at[d] = costs[type][d];
            }

            if (j.first)
                best = {+T::none, 0, 0};
            T::scan(j, features, scores, message, lines, best);
            if (C::cell_steps > 1 && j.mode == shift_job)
                moves[parent_row + 2 * C::joints - C::heads] = best.score;
            else
                pose[child] = best;
        }

        if (round == 0)
            T::find_roots(scores, roots);
        else
            T::emit(roots[round - 1].score, pose, moves, res);
    }
}

} // namespace posefab

#endif
