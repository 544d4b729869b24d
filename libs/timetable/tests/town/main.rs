//! The library on a small made-up town, where the truth is exact.

mod bus;
mod dates;
mod following;
mod gtfs;
mod job;
mod loading;
mod predicting;
mod properties;
mod unusual_trips;
mod visits;
