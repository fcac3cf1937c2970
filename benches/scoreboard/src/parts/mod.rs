pub mod checks;
pub mod fleet;
pub mod foreign;
pub mod http;
pub mod memory;
pub mod operations;
pub mod scaling;
pub mod untuned;
