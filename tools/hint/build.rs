fn main() {
    println!("cargo::rustc-link-arg-cdylib=-Wl,-soname,libseeker_hint.so.1");
    println!("cargo::rerun-if-changed=build.rs");
}
