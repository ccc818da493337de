// Package embedded is the queueside.Store that lives in a directory.
//
// A group's writes go into an overlay in memory, and Commit appends them to the
// journal as one frame with one sync. When the overlay or the journal's segment
// is full, a generation ends: the overlay is frozen, the journal turns to its
// other segment, and a checkpoint copies the frozen writes into the tree, a
// bbolt file, in the background. If few writes are left, they are carried over
// to the new segment instead. Reads look in the active overlay, the frozen one,
// and then the tree. Open replays the two generations that the tree may lack.
// docs/storage.md describes the files.
package embedded
