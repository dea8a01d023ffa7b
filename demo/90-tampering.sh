scene "Someone edits a score in a copy of the record"
run ledger export -o copy.jsonl
sed 's/"score":0.9,/"score":1.0,/' copy.jsonl >edited.jsonl
expect 3 ledger verify edited.jsonl

scene "Someone cuts the last entry off. A checkpoint that was kept elsewhere shows it"
ledger checkpoint >checkpoint
sed '$d' copy.jsonl >cut.jsonl
expect 3 ledger verify cut.jsonl --checkpoint checkpoint
