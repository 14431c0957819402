// One UltraRAM, with one writer and one reader. It starts with any content.
module posefab_uram (
    input wire clk,
    input wire write,
    input wire [11:0] write_address,
    input wire [71:0] write_data,
    input wire read,
    input wire [11:0] read_address,
    output reg [71:0] read_data
);
  (* ram_style = "ultra" *) reg [71:0] words[0:4095];

  always @(posedge clk) begin
    if (read) read_data <= words[read_address];
    if (write) words[write_address] <= write_data;
  end
endmodule
