<?xml version="1.0" encoding="utf-8"?>
<feed xmlns="http://www.w3.org/2005/Atom">
  <title>Regressions of {{ links.project.as_deref().unwrap_or_default() }}</title>
  <id>{{ links.absolute(links.to("/regressions").as_str()) }}</id>
  <link href="{{ links.absolute(links.to("/regressions").as_str()) }}"/>
  <link rel="self" href="{{ links.absolute(links.here().as_str()) }}"/>
  <author><name>opwatch</name></author>
  <updated>{{ updated }}</updated>
  {% for item in items %}
  {% let url = links.absolute(links.regression(item.id).as_str()) %}
  <entry>
    <title>#{{ item.id }} {{ item.title() }}: {{ item.fault() }} ({{ item.state }})</title>
    <id>{{ url }}</id>
    <link href="{{ url }}"/>
    <published>{{ item.created_at.to_rfc3339() }}</published>
    <updated>{{ item.updated_at.to_rfc3339() }}</updated>
    <summary>{{ opwatch_model::base::text::count(item.cases.clone(), "case") }}; {{ item.progress() }}{% if let Some(culprit) = item.culprit_commit %} {{ culprit.subject }} ({{ culprit.author }}){% endif %}{% if let Some(fix) = item.fixed_by %}; fixed by {{ fix }}{% endif %}{% if let Some(commit) = item.deleted_by %}; cases deleted by {{ commit }}{% endif %}</summary>
  </entry>
  {% endfor %}
</feed>
