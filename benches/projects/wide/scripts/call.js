const { tool, calls } = oncue.params.payload;
const replies = calls.map((params) => oncue.tools.call(tool, params));
return { count: replies.length, last: replies[replies.length - 1] };
