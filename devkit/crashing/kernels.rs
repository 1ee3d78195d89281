fn read_row(row: &[i32]) -> i32 {
    row[row.len()]
}
fn read_bias(bias: &[i32]) -> i32 {
    bias[bias.len()]
}
fn requantise(n: i32, multiplier: i32, bias: i32) -> i32 {
    n * multiplier + bias
}
fn power(n: i32) -> i32 {
    n.pow(40)
}
fn narrow(n: i32) -> i32 {
    u8::try_from(-n).unwrap().into()
}
extern "C" fn callback(n: i32) -> i32 {
    panic!("bad stride {n}")
}
extern "C" fn other_callback(n: i32) -> i32 {
    panic!("bad groups {n}")
}

fn main() {
    let words: Vec<String> = std::env::args().collect();
    let n: i32 = words[2].parse().unwrap();
    let data = vec![0; n as usize];
    match words[1].as_str() {
        "row" => read_row(&data),
        "bias" => read_bias(&data),
        "add" => requantise(n, 1, i32::MAX),
        "multiply" => requantise(n, i32::MAX, 0),
        "power" => power(n),
        "unwrap" => narrow(n),
        "stride" => callback(n),
        _ => other_callback(n),
    };
}
