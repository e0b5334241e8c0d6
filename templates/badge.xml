{% let (left, right) = self.widths() -%}
<svg xmlns="http://www.w3.org/2000/svg" width="{{ left + right }}" height="20" role="img" aria-label="{{ label }}: {{ message }}">
  <title>{{ label }}: {{ message }}</title>
  <clipPath id="corners"><rect width="{{ left + right }}" height="20" rx="3"/></clipPath>
  <g clip-path="url(#corners)">
    <rect width="{{ left }}" height="20" fill="#444b55"/>
    <rect x="{{ left }}" width="{{ right }}" height="20" fill="#{{ color }}"/>
  </g>
  <g fill="#fff" font-family="Verdana, DejaVu Sans, sans-serif" font-size="11">
    <text x="6" y="14" textLength="{{ left - 12 }}">{{ label }}</text>
    <text x="{{ left + 6 }}" y="14" textLength="{{ right - 12 }}">{{ message }}</text>
  </g>
</svg>
