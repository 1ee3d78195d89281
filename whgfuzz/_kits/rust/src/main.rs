mod runtime;
mod whg;

fn main() -> std::process::ExitCode {
    whg::serve::<runtime::Runtime>()
}

/// `VECTORS` names a vector file, a corpus or a `findings` folder.
#[test]
fn replays_stored_vectors() {
    let place = std::env::var_os("VECTORS").unwrap_or("corpus".into());
    match whg::replay::<runtime::Runtime>(place) {
        Ok(replayed) => println!("{replayed}"),
        Err(problem) => panic!("{problem}"),
    }
}
