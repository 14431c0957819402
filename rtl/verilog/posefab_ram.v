// A memory with one writer and one reader. It starts with any content.
module posefab_ram #(
    parameter STYLE = "block",  // or "distributed"
    parameter DEPTH = 2,
    parameter WIDTH = 1,
    parameter ADDRESS_BITS = 1
) (
    input wire clk,
    input wire write,
    input wire [ADDRESS_BITS - 1:0] write_address,
    input wire [WIDTH - 1:0] write_data,
    input wire read,
    input wire [ADDRESS_BITS - 1:0] read_address,
    output reg [WIDTH - 1:0] read_data
);
  (* ram_style = STYLE *) reg [WIDTH - 1:0] words[0:DEPTH - 1];

  always @(posedge clk) begin
    if (read) read_data <= words[read_address];
    if (write) words[write_address] <= write_data;
  end
endmodule
