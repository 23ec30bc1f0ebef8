select count(*), count(k), sum(price), avg(price), min(s), max(day), sum(wide), avg(f) from big;
select count(*) from big where s like '%é%' and price between -10 and 50 and day > date '2019-06-01';
select k, count(*), sum(price), avg(price), min(moment), bool_and(flag) from big group by k;
select s, flag, kind, count(*), sum(tiny) from big group by s, flag, kind;
select f, count(*) from big group by f;
select pair, count(*) from big group by pair;
select list, count(*) from big group by list;
select id, sum(price) from other group by id having sum(price) > 90;
select id % 10 as m, sum(price * (1 - wide)), count(*) filter (where flag) from big group by m;
select small, count(distinct k), count(distinct s), sum(distinct tiny) from big group by small;
select count(distinct k) from big;
select distinct k, small from big;
select small, median(price), stddev(f), corr(f, id) from big group by small;
select small, array_agg(id order by id desc), string_agg(s, ',' order by id) from other group by small;
select small, first_value(s order by id), last_value(k order by id), nth_value(id, 2 order by id) from other group by small;
select array_agg(id order by price nulls first, id) from tiny;
select distinct on (small) small, id from other order by small, id desc;
select small, flag, grouping(small), count(*), sum(price) from big group by rollup (small, flag);
select small, k, count(*) from big group by grouping sets ((small), (k), (small), ());
-- No rows still give one row, where there is no key.
select count(*), sum(k), max(s) from empty;
select count(*), sum(k) from big where id < 0;
select small, count(*) from big where s = 'none' group by rollup (small);
select k, count(*) from empty group by k;
select id, row_number() over (order by id), sum(price) over (order by id rows 3 preceding) from other;
select id, rank() over (partition by k order by price), lag(s) over (partition by k order by id) from other;
select id, sum(price) over (partition by small % 3), count(*) over (partition by s), avg(price) over () from other;
select id, ntile(3) over (partition by id % 2, flag order by id desc) from other;
select * from (select id, k, row_number() over (partition by k order by id) as n from other) where n <= 2;
-- Several DISTINCT aggregates, beside plain ones, with filters, and of no rows.
select count(distinct k), count(distinct id % 7), sum(distinct k), count(*), avg(id) from big;
select id % 3, count(distinct k) filter (where id > 50), count(distinct k), max(k), count(k) from big group by 1;
select count(distinct k), count(distinct id), count(*), min(k) from big where id < 0;
select n, count(*) from (select count(distinct k) as d, count(*) as n from big group by id % 9) where d > 0 group by n;
select id, rank() over w, dense_rank() over w, rank() over () from big window w as (partition by id % 4 order by k);
-- A branch that would fail is not taken.
select id % 3, sum(case when k > 3 then id else 0 end), max(case when k > 3 then k end), sum(case when id < 100 then cast(id as tinyint) else cast(1 as tinyint) end) from big group by 1;
-- The large side is aggregated before a join that repeats some of its groups and drops others.
select t.s, count(*), count(b.k), sum(b.price), avg(b.id), min(b.s), max(b.day) from big b join tiny t on b.small = t.small group by t.s;
select t.id % 3, b.small + 1, sum(b.id * 2 - b.k) from big b join tiny t on b.small = t.small and t.id > b.small group by 1, 2;
select count(*), sum(b.f), min(b.id) from big b join tiny t on b.small = t.id;
select count(*), sum(b.id) from big b join tiny t on b.small = t.id - 1000;
select distinct t.s, b.small from big b join tiny t on b.small = t.small;
select t.s, u.id, count(*) from big b, tiny t, tiny u where b.small = t.small and t.k = u.k group by 1, 2;
select t.id, count(*) from big b cross join tiny t where b.id < 0 group by 1;
-- The join drops the rows for which the argument would fail.
select t.id, sum(100 / b.small) from big b join (select id from tiny where id * id > 0) t on b.small = t.id group by 1;
-- Many groups, and functions that take them one at a time: the rows are sorted into groups first.
select id, string_agg(s, ',' order by wide desc, s), count(*), sum(price) from big group by id;
select id, small, array_agg(k order by k), array_agg(s order by s desc), min(day) from big group by id, small;
select k, day, string_agg(s, '' order by s) filter (where flag), count(distinct small) from big group by k, day;
select b.id, first_value(o.id order by o.id desc), array_agg(o.k order by o.id) from big b join other o on b.id = o.k group by b.id;

-- Windows that are done many partitions at a time.
select id, lag(price) over w, lead(s, 2, 'none') over w, lag(day, -3) over w, lead(f, 0) over w, lag(small, 500, 1) over w,
  rank() over w from big window w as (partition by k order by id, moment);
select id, sum(price) over w, avg(price) over w, count(s) over w, count(*) over w, min(s) over w, max(day) over w
  from other window w as (partition by k, flag);
select id, sum(price) over w, avg(small) over w, count(flag) over w, max(s) over w
  from other window w as (partition by k order by id rows between 3 preceding and 1 following);
select id, sum(small) over w, count(*) over w, min(price) over w
  from other window w as (partition by s order by id desc rows between 2 following and 4 following);
select id, sum(wide) over w, count(*) over w
  from other window w as (partition by k order by id rows between 9 preceding and 7 preceding);
select id, sum(price) over (partition by k order by small), count(*) over (partition by k order by small desc),
  sum(id) over (partition by k order by small range between current row and unbounded following) from other;
select id, sum(price) over (partition by small order by id), lead(id) over (partition by small order by id desc) from other;
select id, avg(f) over (partition by day order by id), sum(id) over (), lag(id) over (order by id) from other;
select count(*), sum(before * id), sum(total) from (
  select id, lag(id) over w as before, sum(id) over (w rows 1 preceding) as total
  from (select v as id, least(v / 10, 5) as part from generate_series(1, 90000) t(v)) window w as (partition by part order by -id));
select count(*), sum(total * id) from (
  select v as id, sum(v) over (partition by least(v / 10, 5)) as total from generate_series(1, 90000) t(v));
select id, first_value(s) over w, last_value(price) over w, last_value(id) over (partition by k order by id),
  first_value(s) ignore nulls over (partition by small order by id)
  from other window w as (partition by k order by id rows between 1 following and 3 following);
select id, first_value(day) over (partition by k order by id), first_value(day) over (partition by k order by id desc) from other;

-- Running values: by rows and by peers, across batches, from nulls, and beside other functions.
select id, sum(price) over w, count(s) over w, count(*) over w, min(day) over w, max(moment) over w, sum(f) over w
  from other window w as (partition by k order by id rows unbounded preceding);
select id, sum(k) over w, count(kind) over w, max(tiny) over w, rank() over w
  from other window w as (partition by flag order by day desc);
select id, sum(wide) over w, lag(small) over (partition by small order by id) from other window w as (partition by small order by id);
select v, sum(nullif(v % 7, 3)) over w, max(v * 31 % 99991) over w from generate_series(1, 150000) t(v)
  window w as (order by case when v < 20000 then v / 3 when v < 100000 then 20000 else v end);
select v, count(nullif(v % 7, 3)) over w, min(case when v > 9000 then v * 31 % 99991 end) over w from generate_series(1, 50000) t(v)
  window w as (partition by v / 20000 order by v rows unbounded preceding);
select small, sum(case when flag then price end), count(case when k > 100 then day else null end) from big group by small;
