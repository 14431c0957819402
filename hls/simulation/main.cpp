// Serves requests on standard input until it closes. All numbers are 64-bit and little-endian.
//
// Request: whether to trace, the most bytes to take from the output, the bytes of an input packet,
// then one blob: the beats of some packets. Reply: a blob of output beats, a blob with the end of
// each packet in it, the number of FIFOs, and for each its name, its state and its trace as blobs.
// A blob is a size and bytes.
#include "network.cpp"
#include "posefab_core.cpp"

#include <cstring>
#include <unistd.h>

static FILE *replies;
static std::vector<unsigned char> sent, received;
static std::vector<uint64_t> packet_ends;
static uint64_t taken, most_received, packet_bytes;

static void reply(const void *data, uint64_t size) {
    fwrite(&size, 8, 1, replies);
    fwrite(data, 1, size, replies);
}

static void feed(hls::stream<in_beat_t> &in, simulation::Channel &more) {
    while (taken == sent.size())
        simulation::block(more, false);
    in_beat_t beat;
    const int bits = beat.data.width;
    uint32_t part;
    for (int low = 0; low < bits; low += 32, taken += 4) {
        memcpy(&part, &sent[taken], 4);
        beat.data.range(std::min(low + 32, bits) - 1, low) = part;
    }
    beat.keep = beat.strb = -1;
    // Only a video beat is narrower than 32 bits. It comes with its flags in the fourth byte.
    beat.user = bits < 32 && (part >> 24 & 1);
    beat.last = bits < 32 ? part >> 25 & 1 : (sent.size() - taken) % packet_bytes == 0;
    in.write(beat);
}

static void drain(hls::stream<out_beat_t> &out, simulation::Channel &more) {
    while (received.size() >= most_received)
        simulation::block(more, false);
    const out_beat_t beat = out.read();
    for (int low = 0; low < beat.data.width; low += 8)
        if (beat.keep[low / 8])
            received.push_back(beat.data.range(low + 7, low).to_uint());
    if (beat.last)
        packet_ends.push_back(received.size());
}

// Its depth, whether its writer waits for room, and whether its reader waits on an empty FIFO.
static void reply_state(const simulation::Channel &fifo) {
    const simulation::Process *reader = fifo.reader;
    const uint64_t state[] = {fifo.depth, fifo.waiting && fifo.waiting->writing,
                              !reader || (reader->blocked_on && !reader->writing)};
    reply(state, sizeof state);
}

int main() {
    replies = fdopen(dup(1), "w");
    dup2(2, 1); // what the design prints must not reach the replies
    static hls::stream<in_beat_t> in;
    static hls::stream<out_beat_t> out;
    static simulation::Channel more_input, more_room;
    in.declare("in_stream", 64);
    out.declare("out_stream", 64);
    simulation::spawn([] { posefab_core(in, out); });
    simulation::spawn([] { feed(in, more_input); });
    simulation::spawn([] { drain(out, more_room); });

    for (uint64_t request[4]; fread(request, 8, 4, stdin) == 4; fflush(replies)) {
        simulation::tracing = request[0];
        most_received = request[1];
        packet_bytes = request[2];
        sent.erase(sent.begin(), sent.begin() + taken);
        taken = 0;
        sent.resize(sent.size() + request[3]);
        if (fread(sent.data() + sent.size() - request[3], 1, request[3], stdin) != request[3])
            break;
        simulation::wake(more_input);
        simulation::wake(more_room);
        simulation::run_until_all_block();

        reply(received.data(), received.size());
        reply(packet_ends.data(), 8 * packet_ends.size());
        received.clear();
        packet_ends.clear();
        const uint64_t count = simulation::channels.size();
        reply(&count, 8);
        for (simulation::Channel *fifo : simulation::channels) {
            reply(fifo->name.data(), fifo->name.size());
            reply_state(*fifo);
            reply(fifo->written.data(), 4 * fifo->written.size());
            fifo->written.clear();
        }
    }
    _exit(0);
}
