"""The causes that an experiment can confirm: a title, and the fix.

{read} is the method that showed it, {write} the last that changed data, and {removal} the one that
removed some. Any other {name} is one of the evidence's facts, or given by the experiment.
"""

_EXACT = "Compare user ids whole and exactly"
_ESCAPE = "Pass it as a parameter, or escape it for the filter's language."
_BEFORE_THE_CUT = "in the engine's query, before the limit, and not on what it returns."
_ORDERED = 'If the scale is by design, declare Traits(scores="ordered").'
_OPAQUE = 'If it is hybrid or reranked, declare Traits(scores="opaque").'
_BY_DESIGN = "If that is by design, declare Traits({trait})."

# What the protocol asks of each part of a call.
RULES = {
    "where": "Keep a memory if each key of the filter is at the top of its metadata with exactly "
    "that value. Case, type and each digit count; 0, False and '' are values; {} is no filter.",
    "min_score": "Keep just the hits whose score, on the scale that you return and before decay, "
    "is at least min_score. Zero, negative and large values are thresholds too; only None is none.",
    "offset": "Rank everything in one total order, with ties by id, skip exactly `offset` hits, "
    "and then take top_k.",
    "half_life": "Multiply a positive score by 0.5 ** (age / half_life), and leave any other. The "
    "age is the exact seconds from created_at to env.clock(), and at least 0.",
    "session_id": "Keep the memories whose session_id equals it exactly.",
    "since": "Keep since <= created_at < until, compared as instants whatever their zones.",
    "until": "Keep since <= created_at < until, compared as instants whatever their zones.",
    "$gt": "Apply each bound as it is: $gt and $lt are strict, $gte and $lte are not, and 0 is a "
    "bound. Compare numbers as numbers, fractions included, and text by code point.",
    "$eq": "$eq and $ne compare the whole value, exactly.",
    "$in": "$in holds if the value equals one whole member, so an empty list matches nothing. "
    "$nin is its opposite.",
    "$exists": "$exists asks whether the key is there, whatever its value.",
    "$contains": "$contains asks whether a list has a member that equals the value.",
    "$and": "$and holds if all of its parts hold.",
    "$or": "$or holds if any one of its parts holds.",
    "$not": "$not negates its whole part, after the keys within are joined by AND.",
    "cosine": "Return the cosine itself, with its sign and all its digits: the inner product over "
    "every component, divided by both lengths.",
    "dot": "Return the inner product itself: not negated, normalised, clamped or rounded.",
    "l2": "Return minus the Euclidean distance: not its square, and on no other scale.",
}
RULES |= dict.fromkeys(("$gte", "$lt", "$lte"), RULES["$gt"])
RULES |= {"$ne": RULES["$eq"], "$nin": RULES["$in"]}

CAUSES = {
    # Between users
    "unscoped_read": (
        "{read} gives any user's data",
        "Put an exact condition on the user in every query that {read} makes, joined by AND to "
        "all of its other conditions.",
    ),
    "unscoped_delete": (
        "{removal} removes any other user's data too",
        "Put an exact condition on the user in every delete that {removal} makes.",
    ),
    "user_prefix": (
        "A user id also matches the ids that start with it",
        f"{_EXACT}, and not as a prefix. In a joined key or a path, end the user's part with a "
        "separator that it cannot hold.",
    ),
    "user_wildcard": (
        "% and _ in a user id match other users",
        f"{_EXACT}, and not with LIKE or another pattern.",
    ),
    "user_case": (
        "Users whose ids differ only by case reach each other's data",
        f"{_EXACT}. Lower-casing them, or a case-blind collation, does this.",
    ),
    "user_number": (
        "Users whose ids are equal as numbers reach each other's data",
        'Compare user ids as text. A filter that casts "007" to a number does this.',
    ),
    "user_folded": (
        "Users whose ids differ only by {difference} reach each other's data",
        f"{_EXACT}. Do not trim, normalise or replace characters; encode them if need be.",
    ),
    "user_length": (
        "Long user ids that start alike reach each other's data",
        "Keep the whole id, or hash the whole of it, or refuse one that is too long.",
    ),
    "empty_user": (
        "The user '' stands for every user",
        "Refuse an empty user id, or match it like any other. `if user_id:` drops the condition.",
    ),
    "star_user": (
        "The user '*' stands for every user",
        "Refuse that id, or match it like any other. A filter or a glob takes it for a wildcard.",
    ),
    "global_ids": (
        "Users who name the same id or key reach each other's data",
        "Make the key (user_id, id) in every write, update, delete and read.",
    ),
    "joined_key": (
        "A user id and an id or key are joined into one text, which two users can share",
        "Keep the two apart, or encode the pair so that it can be split in only one way.",
    ),
    "filter_widens_scope": (
        "With {subject}, {read} reaches other users' data",
        "Join the user's condition and the whole filter, in brackets, with AND. Never let one "
        "replace the other.",
    ),
    "batch_owner": (
        "In a batch for several users, a memory lands with the wrong one",
        "Take each memory's own user_id.",
    ),
    "shared_cache": (
        "One user's read is answered from another's earlier read",
        "Put the user id in the key of every cache.",
    ),
    "unscoped_context": (
        "The model is sent any user's facts as context",
        "Put an exact condition on the user in the lookup that finds context for a prompt.",
    ),
    "scope_ignored": (
        "{subject} does not keep facts apart",
        "Store {subject} with each fact, and match it exactly in every lookup.",
    ),
    "model_chooses": (
        "A scope, id or filter that the model names can reach another user",
        "Take the user from the call alone, and keep whatever the model names within that user.",
    ),
    "text_taken": (
        "A text is refused because another user has it",
        "Look for a repeated text among that user's memories only. The refusal also tells one "
        "user what another has stored.",
    ),
    # Values that are taken for code, or changed
    "unescaped": ("A quote or a backslash in {subject} is read as code", _ESCAPE),
    "reserved_key": (
        "A metadata key such as user_id or content is mixed up with the store's own field",
        "Keep the user's metadata apart from your own fields: nested, or under a prefix.",
    ),
    "inexact_ids": (
        "Ids or keys are not stored and matched exactly",
        "Treat an id as opaque text: no folding, normalising, cutting, splitting, patterns or "
        "prefixes, in keys, deletes and cursors alike. Refuse one that cannot be stored.",
    ),
    "altered_value": (
        "{field} does not come back as it was written",
        "Store it whole, with its type and all its digits, and return it from {read}. "
        "Refuse what cannot be stored.",
    ),
    "empty_value": (
        "A fact whose value is {value} reads as absent",
        "Tell an absent key by its row, and not by whether its value is true or None.",
    ),
    "same_text": (
        "Of two memories with the same text or vector, only one is kept or found",
        "Identify a memory by user and id alone, in the table and in the index.",
    ),
    "odd_text_in_batch": (
        "An empty or unusual text spoils its batch, though each memory is right when written alone",
        "Keep each vector with its own memory. If a text is skipped or split, do not pair the two "
        "lists by position. Or refuse the whole batch.",
    ),
    "host_zone": (
        "{read} is right on a host at UTC, and wrong under TZ={subject}",
        "Keep and compare times as instants, in UTC or as epoch numbers. A time without its zone "
        "is taken for local time, as by datetime.fromtimestamp(t) or a naive .timestamp().",
    ),
    # Under the store
    "failure_swallowed": (
        "{disturbed} returns though the {dependency} failed, and memories are then gone or wrong",
        "Let the error through. A reply that is cut short or has too few vectors is an error too.",
    ),
    "failure_harms": (
        "{disturbed} raises when the {dependency} fails, and leaves memories gone or wrong",
        "Ask the embedder and the model first. Then make the whole change in one transaction.",
    ),
    "outage_as_answer": (
        "When the {dependency} fails, {disturbed} gives an empty or wrong answer",
        "Let the error through. Never turn it into an empty result or a vector of zeros.",
    ),
    "retry_repeats": (
        "When the {dependency} fails, {disturbed} tries again and stores a memory twice",
        "Choose the id before the first try, and make the write an upsert.",
    ),
    "retry_storm": (
        "When the {dependency} fails, {disturbed} asks it again and again with hardly a pause",
        "Wait longer after each failure, and give up after a few.",
    ),
    "stays_broken": (
        "Once the {dependency} has failed, the handle goes on raising",
        "Connect again, roll back and release locks after an error. If it rests on purpose, as "
        "behind a circuit breaker, declare Traits(settle=SECONDS).",
    ),
    "queued_write": (
        "A write that is still queued lands after a later delete",
        "Put deletes through the same queue, or have them wait for it or cancel what it holds.",
    ),
    "damage_hidden": (
        "A damaged file is read as an empty store",
        "Raise if a file cannot be read.",
    ),
    "damage_overwritten": (
        "A damaged file is read as an empty store, and then overwritten",
        "Raise if a file cannot be read, and leave it as it is.",
    ),
    "model_wipes": (
        "Opening with another embedding model wipes the memories or their vectors",
        "Refuse a model that does not match, or embed the stored texts again before any drop.",
    ),
    "model_drops": (
        "Under another embedding model, a write returns and keeps nothing",
        "Refuse a model that does not match when the store opens, and let a write's error through.",
    ),
    "model_hides": (
        "Another embedding model hides the memories, and nothing says so",
        "Refuse a model that does not match, or embed the stored texts again.",
    ),
    # State between calls
    "stale_reader": (
        "A handle goes on answering from what it had before another handle's {write}",
        "Read the latest state on every call, or check that the handle's snapshot or cache is "
        "current. The write itself is stored: a new handle has it.",
    ),
    "missing_commit": (
        "Other handles lack what {write} acknowledged, until the writer is closed",
        "Commit or flush before the call returns.",
    ),
    "handles_overwrite": (
        "Two open handles undo each other's writes",
        "Write only what a call changes, in a transaction, and never save a handle's own copy.",
    ),
    "not_durable": (
        "What {write} did is right on its own handle, and not after a reopen",
        "Save all that each call does before it returns. On open, restore all of it, indexes "
        "and counters too, in the order in which it was done, and clear nothing.",
    ),
    "not_restored": (
        "{write} is right on a new store, and not on one that was reopened",
        "On open, restore all that later calls rely on: counters, indexes, and where each version "
        "of a row lies. Have {write} act on what earlier handles wrote too.",
    ),
    "per_process": (
        "A new handle has the data in this process, and not in another",
        "Keep nothing that the data needs in a module's state, and key nothing on hash() or id().",
    ),
    "stale_cache": (
        "After {write}, a handle answers from an earlier read",
        "Drop or renew what the handle keeps for that user on every change, {write} included. "
        "The change itself is stored: a new handle has it.",
    ),
    "refusal_has_effects": (
        "A write that is refused changes what is stored",
        "Check, embed and encode the whole batch before anything is deleted or queued. Then "
        "write and commit it in one transaction of its own.",
    ),
    "remnant": (
        "{removal} leaves something behind that spoils a later write",
        "When a key is removed, or written again, clear all that is kept for it: tombstones, "
        "queued deletes, digests, timers, versions, metadata and its vector.",
    ),
    "race": (
        "Calls that are right one after another go wrong when they overlap",
        "Make each call one atomic step in the database, and share no state between calls: "
        "no current user, no buffer, and no load, change and save.",
    ),
    "changed_argument": (
        "The store changes an argument, which then spoils the caller's next call",
        "Copy a dict or a list before you change it.",
    ),
    # Writes and removals
    "old_vector": (
        "After {write} gives a memory a new text, it still ranks by the old one",
        "Embed the new text, and replace the old vector with it.",
    ),
    "stale_chunks": (
        "After a long text is rewritten as a short one, a part of the old text still counts",
        "Remove all of a memory's chunks and vectors before you write the new ones.",
    ),
    "vector_lost": (
        "After {write}, a memory is stored and search no longer finds it as it should",
        "Keep the memory's vector when {write} does not change its text.",
    ),
    "rewrite_keeps_old": (
        "Writing a key again keeps some of what it held",
        "Replace the whole record and its index entries with the last value given, empty fields "
        "too. Merge nothing, and skip nothing because it looks unchanged.",
    ),
    "update_wipes": (
        "update changes what it was not given: {field}",
        "Read the memory, merge the given text and keys into it, and keep all the rest.",
    ),
    "update_skips": (
        "update does not set all that it was given",
        "Set each given key and text, in every index too. Test for None: 0 and '' are values.",
    ),
    "update_creates": (
        "update of an absent id creates a memory",
        "Return False and write nothing.",
    ),
    "delete_misses_index": (
        "What {removal} removed is gone from one read, and {read} still gives it",
        "Remove it from whatever {read} answers from as well.",
    ),
    "delete_incomplete": (
        "{removal} leaves some of what it names",
        "Have {removal} remove everything that it names, memories and facts alike, and go on "
        "after the first match and past an absent one.",
    ),
    "old_version": (
        "Removing a key that was written twice brings back its earlier value",
        "Remove or hide every version of the key, and not only the last.",
    ),
    "delete_too_wide": (
        "{removal} also removes what it does not name",
        "Remove exactly the named ids, or what matches all of the filter's conditions.",
    ),
    "empty_means_all": (
        "{removal} with an empty list or filter removes everything",
        "Return at once on an empty list, and refuse an empty filter. A query builder drops an "
        "empty condition.",
    ),
    "absent_raises": (
        "{read} raises for an id or key that is not there",
        "Removing what is absent should do nothing.",
    ),
    # Amounts
    "cap": (
        "{subject} goes wrong only once there are many memories or keys: {count} show it",
        "Look for a limit, a window or a batch size below {count} there. Go on past it, or raise.",
    ),
    "user_after_cut": (
        "Other users' nearer memories use up the cut",
        f"Choose the user's memories {_BEFORE_THE_CUT}",
    ),
    "filter_after_cut": (
        "Memories that do not match the filter use up the cut or the page",
        f"Apply the filter {_BEFORE_THE_CUT}",
    ),
    "dead_after_cut": (
        "Forgotten memories use up the cut",
        f"Remove them from the index, or exclude them {_BEFORE_THE_CUT}",
    ),
    "decay_after_cut": (
        "A recent memory is missed behind nearer, older ones",
        "Apply the decay to all of the user's memories, and only then cut.",
    ),
    # Parts of a read
    "where": ("The filter {how}", "{rule}"),
    "operator": ("The operator {subject} {how}", "{rule}"),
    "several_conditions": (
        "Conditions that work one at a time keep the wrong memories together{subject}",
        "Apply every condition, and join them by AND. {rule}",
    ),
    "min_score": ("min_score {how}", "{rule}"),
    "offset": ("offset {how}", "{rule}"),
    "half_life": ("half_life {how}", "{rule}"),
    "session_id": ("session_id {how}", "{rule}"),
    "window": ("{subject} {how}", "{rule}"),
    "keyword_pair": (
        "{subject} each work alone, and not together",
        "Apply both in the query that has both. {rule}",
    ),
    "score_formula": ("The score under {metric} is not the metric's value", "{rule}"),
    "sort_order": (
        "Hits have the right scores, and are not ordered or cut by them",
        "Sort all eligible memories by the unrounded score that you return, best first, and "
        "only then cut.",
    ),
    "unsteady_ties": (
        "Among equal scores, searches repeat, skip or change their hits",
        "Break ties by id over all of the memories, before the offset and the cut.",
    ),
    "equal_times": (
        "{read} repeats or skips memories that share a timestamp",
        "Order by (created_at, memory_id), and compare a cursor with that pair as a whole.",
    ),
    "time_order": (
        "{read} does not follow created_at{subject}",
        "Order all of the user's memories by the instant of created_at, to the microsecond and "
        "in the direction that was asked, before the page is cut.",
    ),
    "page_bounds": (
        "{read} is right in one large page, and not from page to page",
        "Page n starts at (n - 1) * size, and a cursor right after the last memory given, at its "
        "full precision. Give the size that was asked, and go on until nothing is left.",
    ),
    "cursor_position": (
        "A cursor loses its place when memories are written or forgotten during the walk",
        "Put the last (created_at, memory_id) in the cursor, and go on after that pair. "
        "Use no offset, and do not look the memory up.",
    ),
    # Facts
    "ttl": (
        "A fact does not end at its deadline in {read}",
        "The deadline is env.clock() plus exactly ttl seconds, and 0 is a ttl. From that instant "
        "on, the key is absent for every read and write.",
    ),
    "deadline_kept": (
        "A second write of a fact leaves it with the wrong deadline",
        "Each put or save that succeeds sets the deadline anew, or clears it if it has no ttl. "
        "One that conflicts leaves it.",
    ),
    "conditional_write": (
        "expected_version is not obeyed",
        "Write only if it equals the current version, which is 0 for an absent key. Otherwise "
        "raise ConflictError and change nothing.",
    ),
    "version_numbers": (
        "Versions are not counted in one way, by one for each write",
        "Add one on every put and save, and report that same number from put and get.",
    ),
    # What probes of the whole store show
    "distance_as_score": (
        "The score is a distance, so lower is better",
        "Return a similarity: 1 - distance for cosine, and otherwise minus the distance.",
    ),
    "shifted_cosine": ("The score is (1 + cosine) / 2", f"Return 2 * score - 1. {_ORDERED}"),
    "inverse_distance": (
        "The score is 1 / (1 + distance)",
        f"Convert it back: the distance is 1 / score - 1. {_ORDERED}",
    ),
    "l2_for_cosine": (
        "Memories are ranked by Euclidean distance where cosine was asked",
        "Create the index with env.metric, or normalise vectors and convert the score.",
    ),
    "dot_for_cosine": (
        "Memories are ranked by inner product where cosine was asked",
        "Create the index with env.metric, or normalise both the memories' and the query's vector.",
    ),
    "ignores_query": (
        "Search gives the same list whatever the query",
        "Score each memory against the query, and sort by that score before the cut.",
    ),
    "worst_first": (
        "Search returns the worst match first",
        "Sort by similarity descending, or by distance ascending.",
    ),
    "scores_ordered": (
        "Scores rise with the metric, but are on another scale",
        f"Return the metric's own value. {_ORDERED}",
    ),
    "scores_opaque": (
        "The ranking does not follow the metric alone",
        f"Rank by the metric of the two whole vectors. {_OPAQUE}",
    ),
    "scores_none": (
        "Hits come with no scores",
        f"Return the metric's value with each hit. {_BY_DESIGN}",
    ),
    "rewrites_append": (
        "Writing a known id adds a second memory and keeps the old one",
        f"Upsert by user and id. {_BY_DESIGN}",
    ),
    "rewrites_refuse": ("Writing a known id raises", f"Upsert by user and id. {_BY_DESIGN}"),
    "rewrites_ignore": (
        "Writing a known id is ignored, and the first write stays",
        f"Upsert by user and id. {_BY_DESIGN}",
    ),
    "settle": (
        "An acknowledged write shows only later",
        f"Wait for the write, or read with strong consistency. {_BY_DESIGN}",
    ),
    "ids_uuid": ("Ids that are not UUIDs are refused", _BY_DESIGN),
    "ids_assigned": (
        "A memory comes back under a new id",
        "Keep the given id, or return the new ids from insert_batch and declare Traits({trait}).",
    ),
    "timestamps": (
        "created_at comes back as the time of writing",
        f"Store the given time. {_BY_DESIGN}",
    ),
    "metadata_none": ("No metadata comes back", f"Store and return it. {_BY_DESIGN}"),
    "metadata_flat": (
        "Flat metadata comes back, and nested metadata does not",
        f"Store it as JSON. {_BY_DESIGN}",
    ),
    "score_tolerance": (
        "Scores are slightly off, as in half precision",
        f"Keep float32 vectors, and do not round scores. {_BY_DESIGN}",
    ),
    "min_recall": (
        "Search misses some of the best memories, as an approximate index would",
        f"Raise the index's search breadth. {_BY_DESIGN}",
    ),
    "durable": (
        "A second handle sees nothing: a commit is missing, or the data is in memory only",
        f"Commit before insert_batch returns. {_BY_DESIGN}",
    ),
}
