//! Every operator but conv.

mod exponential;
mod l2norm;
mod lut16;
pub mod requant;
pub mod rounding;

pub use exponential::{Elu, Sigmoid};
pub use l2norm::L2Norm;
pub use lut16::Lut16;
pub use requant::Requant;
